// The staging of order_dedup and order_dedup_once: a payment provider that delivers each callback to every
// worker process, and the accidents that happen to those workers.
#pragma once

#include <functional>
#include <redislock/client.hpp>
#include <string>

#include "orders/ledger.hpp"

namespace demo {

/// Returns whether the order is charged. Until it does, the provider delivers the callback again.
using Callback =
    std::function<bool(const redislock::Client& client, Ledger& ledger, const std::string& order)>;

/// Shows that checking the ledger before charging is not enough.
void run_without_lock();

/// Kills one worker and pauses another inside `callback`, and fails unless each order is charged once.
void run_with_accidents(const std::string& url, const Callback& callback);

}  // namespace demo
