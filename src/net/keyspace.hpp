#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "net/request.hpp"

namespace redislock::net {

/// The names of keys and channels, as docs/redis-layout.md has them. `tag` is empty outside a cluster.
class Keyspace {
 public:
  /// Names that start like this have a longer stem in front of them than the prefix.
  static constexpr std::string_view reserved = "redislock:";

  explicit Keyspace(std::string prefix) : prefix_{std::move(prefix)} {}

  /// The key ends with the name.
  [[nodiscard]] std::string key_of(std::string_view name) const;

  /// Empty for a helper key, or one that is not under the prefix.
  [[nodiscard]] std::optional<std::string_view> name_of(std::string_view key) const;

  void append_helper_key(std::string& out, Helper helper, std::string_view key, std::string_view tag) const;

  /// A client's channel is this, a colon and its id.
  [[nodiscard]] std::string channel_stem(std::string_view tag) const;

  [[nodiscard]] static std::string redisson_channel(std::string_view key);

 private:
  std::string prefix_;
};

}  // namespace redislock::net
