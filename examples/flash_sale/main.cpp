// Far more buyers than items, in several processes, all at the same moment. The shop must sell its whole
// stock and not one item more.

#include <fmt/format.h>

#include <atomic>
#include <redislock/redislock.hpp>
#include <string>
#include <thread>

#include "staging.hpp"

using namespace std::chrono_literals;

namespace {

constexpr int items = 100;
constexpr int processes = 4;
constexpr int buyers_per_process = 50;
constexpr int buyers = processes * buyers_per_process;

/// Like a row in a database, the stock is read in one step and written in another.
struct Shop {
  std::atomic<int> stock{items};
  std::atomic<int> sold;
  std::atomic<int> turned_away;
};

// The part to copy. To be safe from a long pause too, send guard.fencing_token() with the write.
bool buy(const redislock::Client& client, Shop& shop, const std::string& product) {
  // Fair, so that the last item goes to whoever asked first, in whichever process.
  const redislock::RedisLock lock{client, "stock:" + product, {.fair = true}};
  const redislock::LockGuard guard{lock, 20s};

  const int stock = shop.stock;
  if (stock == 0) return false;
  std::this_thread::sleep_for(1ms);  // without the lock, other buyers would now read the same stock
  shop.stock = stock - 1;
  return true;
}

void example(const std::string& url) {
  auto& shop = staging::shared<Shop>();
  auto& at_the_door = staging::shared<std::atomic<int>>();

  fmt::print("{} buyers in {} processes rush for {} items.\n", buyers, processes, items);
  staging::in_processes(processes, [&] {
    const redislock::Client client{url};  // one for all threads
    staging::in_threads(buyers_per_process, [&] {
      staging::meet(at_the_door, buyers);
      ++(buy(client, shop, staging::unique("sneakers")) ? shop.sold : shop.turned_away);
    });
  });

  fmt::print("sold={} turned_away={} stock={}\n", shop.sold.load(), shop.turned_away.load(),
             shop.stock.load());
  staging::expect(shop.sold == items && shop.stock == 0, "exactly the stock to be sold");
}

}  // namespace

int main() { return staging::run(example); }
