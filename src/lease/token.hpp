#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lease/terms.hpp"
#include "support/uuid.hpp"

namespace redislock::lease {

/// What Redis knows one acquisition by. Its parts are in docs/redis-layout.md.
class Token {
 public:
  Token() = default;

  [[nodiscard]] bool empty() const noexcept { return entry_.empty(); }

  /// What stands in the queue: the claim, the token and its companion.
  [[nodiscard]] std::string_view entry() const noexcept { return entry_; }
  [[nodiscard]] std::string_view text() const noexcept { return entry().substr(start_, length_); }
  [[nodiscard]] std::string_view id() const noexcept { return text().substr(0, uuid_length); }

 private:
  friend class Mint;

  std::string entry_;
  std::uint16_t start_{0};
  std::uint16_t length_{0};
};

/// The parts of a token's text, as views of it.
struct TokenFields {
  std::string_view id;
  milliseconds since;
  std::string_view role;
  std::int64_t permits;
  std::string_view client;
  std::int64_t pid;
  std::string_view host;
  std::string_view label;
};

/// Empty unless this library wrote it.
[[nodiscard]] std::optional<TokenFields> read_token(std::string_view text) noexcept;

/// Makes the tokens of one client. It is not thread-safe.
class Mint {
 public:
  Mint();

  [[nodiscard]] std::string_view client() const noexcept;

  /// A hold that the caller keeps meanwhile.
  struct Companion {
    std::string_view token;  ///< Empty if there is none.
    std::int64_t permits;    ///< Of all such holds together.
  };
  [[nodiscard]] Token make(const Terms& terms, Companion companion);

 private:
  Uuids uuids_;
  std::string origin_;  ///< `<client> <pid> <host>`
};

}  // namespace redislock::lease
