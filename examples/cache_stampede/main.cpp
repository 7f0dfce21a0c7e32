// A popular cache entry has expired, and a thousand requests in several processes miss it at once. Only one
// of them should ask the database; the rest should wait and get its answer.

#include <fmt/format.h>

#include <atomic>
#include <optional>
#include <redislock/redislock.hpp>
#include <string>
#include <thread>

#include "staging.hpp"

using namespace std::chrono_literals;

namespace {

constexpr int processes = 4;
constexpr int requests_per_process = 250;
constexpr int requests = processes * requests_per_process;
constexpr int true_price = 1999;

/// A cache of one entry, in front of a slow database.
struct Backend {
  std::optional<int> find_in_cache() {
    if (const int price = cached; price != 0) return price;
    ++misses;
    return std::nullopt;
  }

  int load_into_cache() {
    ++loads;
    // So slow that every request misses meanwhile. Each looks once, and the one that loads has looked twice.
    staging::await([&] { return misses > requests; });
    return cached = true_price;
  }

  std::atomic<int> cached;
  std::atomic<int> misses;
  std::atomic<int> loads;
};

// The part to copy.
int price_of(const redislock::Client& client, Backend& backend, const std::string& product) {
  return redislock::load_once(
      client, "fill:price:" + product, [&] { return backend.find_in_cache(); },
      [&] { return backend.load_into_cache(); }, 30s);
}

void example(const std::string& url) {
  auto& backend = staging::shared<Backend>();
  auto& right_answers = staging::shared<std::atomic<int>>();

  fmt::print("{} requests in {} processes miss the same cache entry.\n", requests, processes);
  staging::in_processes(processes, [&] {
    const redislock::Client client{url};  // one for all threads
    staging::in_threads(requests_per_process, [&] {
      if (price_of(client, backend, staging::unique("sneakers")) == true_price) ++right_answers;
    });
  });

  fmt::print("requests={} right_answers={} loads={}\n", requests, right_answers.load(), backend.loads.load());
  staging::expect(right_answers == requests, "every request to get the price");
  staging::expect(backend.loads == 1, "one load");
}

}  // namespace

int main() { return staging::run(example); }
