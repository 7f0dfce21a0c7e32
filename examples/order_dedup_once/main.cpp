// The story of order_dedup, with run_once in place of a lock and a guard.
//
// Read payment_callback.hpp first. ../orders has the SQLite ledger and the staging.

#include "orders/demo.hpp"
#include "payment_callback.hpp"
#include "staging.hpp"

int main() {
  return staging::run([](const std::string& url) { demo::run_with_accidents(url, on_payment_callback); });
}
