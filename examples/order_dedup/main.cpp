// A payment provider delivers the same callback to several worker processes. Each order must be charged once,
// even if a worker is killed or paused half way.
//
// Read payment_callback.hpp first. ../orders has the SQLite ledger and the staging.

#include "orders/demo.hpp"
#include "payment_callback.hpp"
#include "staging.hpp"

int main() {
  return staging::run([](const std::string& url) {
    demo::run_without_lock();
    demo::run_with_accidents(url, on_payment_callback);
  });
}
