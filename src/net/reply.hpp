#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/basics.hpp"

namespace redislock::net {

/// One RESP2 value.
struct Reply {
  enum class Type : std::uint8_t { nil, integer, string, status, error, array };

  Type type{Type::nil};
  std::int64_t integer{0};
  std::string text{};
  std::vector<Reply> elements{};

  [[nodiscard]] bool is(Type expected) const noexcept { return type == expected; }

  /// Whether this is an error that contains `words`. Redis 6.2 puts a script's error codes mid-sentence.
  [[nodiscard]] bool complains(std::string_view words) const noexcept {
    return is(Type::error) && text.find(words) != std::string::npos;
  }

  /// An element, or nil if there is no such one, so that a reply of the wrong shape is safe to read.
  [[nodiscard]] const Reply& operator[](std::size_t index) const noexcept;
};

/// What an error reply means to a caller: `denied` (credentials, ACL, an unknown or disabled command),
/// `unavailable` (it may pass: LOADING, BUSY, CLUSTERDOWN...), `not_replicated` (NOREPLICAS),
/// `wrong_type`, or else `server_error`. The message names `command`, and quotes none of its arguments.
[[nodiscard]] Failure to_failure(const Reply& error, std::string_view command);

/// The value of `field` in the text of an INFO reply; empty if it is not there.
[[nodiscard]] std::string_view info_field(std::string_view info, std::string_view field) noexcept;

}  // namespace redislock::net
