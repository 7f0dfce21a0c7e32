#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

struct sqlite3;

/// A SQLite ledger that checks fencing tokens. It has no unique key on the order, so that every double charge
/// shows. Yours should have one.
class Ledger {
 public:
  struct Totals {
    std::int64_t orders;  ///< That had a delivery.
    std::int64_t deliveries;
    std::int64_t double_charges;  ///< Beyond the first of each order.
    std::int64_t uncharged;
  };

  /// `before_charge` is where the demo makes a worker slow, pauses it or kills it.
  explicit Ledger(
      const std::string& path, std::function<void()> before_charge = [] {});

  /// From now on, charges of `order` with a lower token are refused.
  void raise_fence(const std::string& order, std::uint64_t token);
  bool is_charged(const std::string& order);
  /// Returns false if the fence refuses it.
  bool charge(const std::string& order, std::uint64_t token);

  void record_delivery(const std::string& order);
  std::int64_t refusals(const std::string& order);
  Totals totals();

 private:
  /// Runs one statement, with `order` as ?1 and `token` as ?2. Returns its first value, or 0 if it has none.
  std::int64_t query(const char* sql, const std::string& order = {}, std::uint64_t token = 0);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::function<void()> before_charge_;
};
