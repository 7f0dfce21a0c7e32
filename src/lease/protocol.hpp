#pragma once

// The commands of the lease logic, and their replies. Commands borrow the text that they are made from.

#include <cstdint>
#include <optional>
#include <string_view>

#include "lease/terms.hpp"
#include "lease/token.hpp"
#include "net/request.hpp"

namespace redislock::lease::protocol {

/// Whether a contender that finds the lock busy stays in the queue.
enum class IfBusy { queue, leave };

[[nodiscard]] net::Command set(const Terms& terms, const Token& token);
[[nodiscard]] net::Command acquire(const Terms& terms, const Token& token, IfBusy if_busy);
[[nodiscard]] net::Command poll(const Terms& terms, std::string_view client);
[[nodiscard]] net::Command withdraw(const Terms& terms, const Token& token);
[[nodiscard]] net::Command release(const Terms& terms, const Token& token);
[[nodiscard]] net::Command finish(const Terms& terms, const Token& token, milliseconds remember_for);
[[nodiscard]] net::Command fence(const Terms& terms, const Token& token, std::uint64_t floor);

/// With a lease of zero it only checks. A depth of zero leaves the count as it is.
[[nodiscard]] net::Command renew(const Terms& terms, const Token& token, milliseconds lease,
                                 std::uint32_t depth);

/// Why a reply cannot be used: it is missing, an error, or a write that the replicas lack.
[[nodiscard]] std::optional<Failure> failure_of(const net::Response& response, std::string_view verb);

/// The 1 or 0 that says whether a token held. A no is final even if the replicas lag.
[[nodiscard]] Result<bool> read_held(const net::Response& response);

/// Whether `reply` is three integers.
[[nodiscard]] bool is_triple(const net::Reply& reply);

/// What a waiter hears of a lock that it has not got.
struct Status {
  std::int64_t ticket{0};  ///< Its own from `acquire`, that of the head from `poll`; 0 for none.
  milliseconds server_time{};
  std::optional<milliseconds> next_expiry{};
};

[[nodiscard]] Result<Status> read_status(const net::Response& response);

/// A message on a client's channel.
struct Grant {
  std::string_view id;
  milliseconds deadline;  ///< By the server's clock. Zero tells the waiter to ask again.
};

[[nodiscard]] std::optional<Grant> read_grant(std::string_view message);

inline constexpr std::int64_t granted = 1;
inline constexpr std::int64_t done = 2;

[[nodiscard]] Failure nonsense();

}  // namespace redislock::lease::protocol
