// The part to copy: as in order_dedup, but Redis remembers the charge, so a duplicate never reaches the
// ledger.
#pragma once

#include <redislock/redislock.hpp>
#include <string>

#include "orders/ledger.hpp"

/// Returns whether the order is charged. If not, or if it throws, have the callback delivered again.
inline bool on_payment_callback(const redislock::Client& client, Ledger& ledger, const std::string& order) {
  using namespace std::chrono_literals;
  constexpr auto remember_for = 10min;  // as long as the provider goes on retrying
  constexpr auto wait = 5s;             // for a charge that is under way elsewhere

  const auto charge = [&](const redislock::LockGuard& guard) {
    // The ledger still checks: an earlier run may be paused, or may have died just after its write.
    const auto token = guard.fencing_token();
    ledger.raise_fence(order, token);
    if (!ledger.is_charged(order) && !ledger.charge(order, token)) {
      throw redislock::Error{redislock::Errc::lost, "a later run has taken over " + order};
    }
  };
  return redislock::run_once(client, "charge:" + order, remember_for, charge, wait, {.lease = 1s}) !=
         redislock::Once::in_progress;
}
