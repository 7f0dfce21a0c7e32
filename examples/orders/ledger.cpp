#include "orders/ledger.hpp"

#include <sqlite3.h>

#include <stdexcept>
#include <utility>

Ledger::Ledger(const std::string& path, std::function<void()> before_charge)
    : database_{nullptr, sqlite3_close}, before_charge_{std::move(before_charge)} {
  sqlite3* database = nullptr;
  const int status = sqlite3_open(path.c_str(), &database);
  database_.reset(database);
  if (status != SQLITE_OK) throw std::runtime_error{"cannot open " + path + ": " + sqlite3_errstr(status)};

  sqlite3_busy_timeout(database, 30'000);
  query("PRAGMA synchronous = OFF");  // the file is thrown away
  query("CREATE TABLE IF NOT EXISTS fences (order_id TEXT PRIMARY KEY, token INTEGER)");
  query("CREATE TABLE IF NOT EXISTS charges (order_id TEXT, token INTEGER)");
  query("CREATE TABLE IF NOT EXISTS refusals (order_id TEXT, token INTEGER)");
  query("CREATE TABLE IF NOT EXISTS deliveries (order_id TEXT)");
}

void Ledger::raise_fence(const std::string& order, std::uint64_t token) {
  query("INSERT INTO fences VALUES (?1, ?2) ON CONFLICT (order_id) DO UPDATE SET token = max(token, ?2)",
        order, token);
}

bool Ledger::is_charged(const std::string& order) {
  return query("SELECT count(*) FROM charges WHERE order_id = ?1", order) > 0;
}

bool Ledger::charge(const std::string& order, std::uint64_t token) {
  before_charge_();

  // One statement, so that the fence cannot rise between the check and the write.
  query(
      "INSERT INTO charges SELECT ?1, ?2"
      " WHERE NOT EXISTS (SELECT 1 FROM fences WHERE order_id = ?1 AND token > ?2)",
      order, token);
  if (sqlite3_changes(database_.get()) == 1) return true;

  query("INSERT INTO refusals VALUES (?1, ?2)", order, token);
  return false;
}

void Ledger::record_delivery(const std::string& order) { query("INSERT INTO deliveries VALUES (?1)", order); }

std::int64_t Ledger::refusals(const std::string& order) {
  return query("SELECT count(*) FROM refusals WHERE order_id = ?1", order);
}

Ledger::Totals Ledger::totals() {
  return {
      .orders = query("SELECT count(DISTINCT order_id) FROM deliveries"),
      .deliveries = query("SELECT count(*) FROM deliveries"),
      .double_charges = query("SELECT count(*) - count(DISTINCT order_id) FROM charges"),
      .uncharged =
          query("SELECT count(*) FROM (SELECT order_id FROM deliveries EXCEPT SELECT order_id FROM charges)"),
  };
}

std::int64_t Ledger::query(const char* sql, const std::string& order, std::uint64_t token) {
  const auto failure = [&] {
    return std::runtime_error{std::string{"ledger: "} + sqlite3_errmsg(database_.get())};
  };

  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) throw failure();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer{statement, sqlite3_finalize};

  const int parameters = sqlite3_bind_parameter_count(statement);
  if (parameters >= 1) sqlite3_bind_text(statement, 1, order.c_str(), -1, SQLITE_STATIC);
  if (parameters >= 2) sqlite3_bind_int64(statement, 2, static_cast<std::int64_t>(token));

  const int status = sqlite3_step(statement);
  if (status != SQLITE_ROW && status != SQLITE_DONE) throw failure();
  return status == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
}
