// Every instance of a service has the same timer, and the job must run once per tick. A lock alone would not
// do: an instance whose timer fires late finds the lock free again. run_once remembers the tick.

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <redislock/redislock.hpp>
#include <string>
#include <thread>

#include "staging.hpp"

using namespace std::chrono_literals;

namespace {

constexpr int ticks = 6;
constexpr auto period = 300ms;

// The part to copy. In a service, `tick` is the scheduled time, which all instances agree on, and never the
// time at which a timer really fired.
void on_tick(const redislock::Client& client, const std::string& job, int tick,
             const std::function<void()>& work) {
  constexpr auto remember_for = 10min;  // longer than any instance can be late
  constexpr auto wait = 10s;            // stand by while another runs it, in case that one dies
  redislock::run_once(client, fmt::format("cron:{}:{}", job, tick), remember_for, work, wait, {.lease = 2s});
}

void example(const std::string& url) {
  auto& runs = staging::shared<std::array<std::atomic<int>, ticks>>();
  const auto start = std::chrono::steady_clock::now();

  const auto instance = [&](const char* name, std::chrono::milliseconds lateness, int last_tick) {
    const redislock::Client client{url};
    for (int tick = 0; tick <= last_tick; ++tick) {
      std::this_thread::sleep_until(start + tick * period + lateness);
      on_tick(client, staging::unique("report"), tick, [&] {
        fmt::print("  tick {}: {} writes the report\n", tick, name);
        ++runs.at(tick);
      });
    }
  };

  fmt::print("Three instances share a job. A is punctual but shuts down after tick 2; B and C are late.\n");
  staging::Worker a{[&] { instance("A", 0ms, 2); }};
  staging::Worker b{[&] { instance("B", 100ms, ticks - 1); }};
  staging::Worker c{[&] { instance("C", 100ms, ticks - 1); }};
  a.join();
  b.join();
  c.join();

  int total = 0;
  for (const auto& count : runs) {
    staging::expect(count == 1, "one run for each tick");
    total += count;
  }
  fmt::print("ticks={} runs={}\n", ticks, total);
}

}  // namespace

int main() { return staging::run(example); }
