#include "orders/demo.hpp"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <vector>

#include "staging.hpp"

namespace demo {
namespace {

using namespace std::chrono_literals;
using Orders = std::vector<std::string>;

constexpr int order_count = 50;
constexpr int worker_count = 4;

/// The parent opens it only once the workers have ended: a SQLite connection must not cross a fork.
struct LedgerFile {
  ~LedgerFile() { std::remove(path.c_str()); }

  const std::string path = std::filesystem::temp_directory_path() / staging::unique("ledger.db");
};

Orders make_orders() {
  Orders orders;
  for (int number = 1; number <= order_count; ++number)
    orders.push_back(staging::unique(std::to_string(number)));
  return orders;
}

void take_a_moment() { std::this_thread::sleep_for(2ms); }

/// The life of one worker process.
void serve(const std::string& url, const Callback& callback, Ledger ledger, const Orders& orders) {
  const redislock::Client client{url};
  const auto deliver = [&](const std::string& order) {
    ledger.record_delivery(order);
    try {
      return callback(client, ledger, order);
    } catch (const redislock::Error& error) {
      if (error.code() != redislock::Errc::lost) throw;
      return false;
    }
  };
  for (const std::string& order : orders) staging::await([&] { return deliver(order); });
}

}  // namespace

void run_without_lock() {
  fmt::print("Without a lock, {} workers each check the ledger and then charge:\n", worker_count);
  const LedgerFile file;
  auto& about_to_charge = staging::shared<std::atomic<int>>();

  staging::in_processes(worker_count, [&] {
    // The first order's callbacks all arrive together. The later ones race by themselves.
    Ledger ledger{file.path, [&] {
                    staging::meet(about_to_charge, worker_count);
                    take_a_moment();
                  }};
    for (const std::string& order : make_orders()) {
      ledger.record_delivery(order);
      if (!ledger.is_charged(order)) ledger.charge(order, 0);
    }
  });

  const Ledger::Totals totals = Ledger{file.path}.totals();
  fmt::print("  {} orders and {} deliveries made {} double charges.\n\n", totals.orders, totals.deliveries,
             totals.double_charges);
  staging::expect(totals.double_charges > 0, "double charges without a lock");
}

void run_with_accidents(const std::string& url, const Callback& callback) {
  fmt::print("With the lock, and two accidents:\n");
  const LedgerFile file;
  const Orders orders = make_orders();
  const auto freeze_before_charging = [&](const std::string& order) {
    serve(url, callback, Ledger{file.path, staging::Worker::freeze}, {order});
  };

  staging::Worker killed{[&] { freeze_before_charging(orders[0]); }};
  killed.await_frozen();
  killed.kill();
  fmt::print("  One worker is killed while it holds order 1.\n");

  staging::Worker paused{[&] { freeze_before_charging(orders[1]); }};
  paused.await_frozen();
  fmt::print("  Another is paused while it holds order 2, just before its write.\n");

  staging::in_processes(worker_count, [&] {
    serve(url, callback, Ledger{file.path, take_a_moment}, orders);
  });
  fmt::print("  Their leases run out, and {} other workers get every order.\n", worker_count);

  paused.resume();
  paused.join();
  Ledger ledger{file.path};
  staging::expect(ledger.refusals(orders[1]) > 0, "the ledger to refuse the paused worker's write");
  fmt::print("  The paused worker wakes and writes. The ledger refuses its old fencing token.\n");

  const Ledger::Totals totals = ledger.totals();
  fmt::print("orders={} deliveries={} double_charges={}\n", totals.orders, totals.deliveries,
             totals.double_charges);
  staging::expect(totals.double_charges == 0, "no double charge");
  staging::expect(totals.orders == order_count && totals.uncharged == 0, "every order to be charged");
}

}  // namespace demo
