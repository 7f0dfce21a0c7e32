// The part to copy: charge an order once, however often and wherever its payment callback arrives.
#pragma once

#include <redislock/redislock.hpp>
#include <string>

#include "orders/ledger.hpp"

/// Returns whether the order is charged. If not, or if it throws, have the callback delivered again.
inline bool on_payment_callback(const redislock::Client& client, Ledger& ledger, const std::string& order) {
  using namespace std::chrono_literals;

  // A worker that dies keeps the others out for one lease. This one is short so that the demo is.
  const redislock::RedisLock lock{client, "order:" + order, {.lease = 1s}};
  const auto guard = lock.try_acquire(5s);
  if (!guard) return false;

  // An earlier holder may be paused rather than dead. Shut it out before reading, or its charge could land
  // between our check and our own.
  const auto token = guard->fencing_token();
  ledger.raise_fence(order, token);

  return ledger.is_charged(order) || ledger.charge(order, token);
}
