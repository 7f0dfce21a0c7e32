// One process takes every kind of lock on ever new names while faults strike, and nothing may grow. For a
// long run, set REDISLOCK_SOAK_SECONDS and REDISLOCK_SOAK_NAMES.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <malloc.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <redislock/redislock.hpp>

#include "chaos/stage.hpp"
#include "support/child.hpp"

namespace redislock::chaos {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr long max_in_flight = 500;

/// The median of one fifth of `samples`, which is not empty.
long typical(const std::vector<long>& samples, std::size_t fifth) {
  const auto first = static_cast<long>(samples.size() * fifth / 5);
  const auto last = std::max(first + 1, static_cast<long>(samples.size() * (fifth + 1) / 5));
  std::vector<long> values{samples.begin() + first, samples.begin() + last};
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Resident memory also has what the allocator keeps from bursts, and so could hide a slow leak.
long heap_in_use_kb() {
  const auto heap = mallinfo2();
  return static_cast<long>((heap.uordblks + heap.hblkhd) / 1024);
}

class Load {
 public:
  explicit Load(const testing::Arguments& urls)
      : client_{urls.at(0)}, rival_{urls.at(0)}, quorum_(urls.begin() + 1, urls.end()) {}

  /// Goes on until `names` have each been held, at a pace that spreads them over `time`.
  void run(long names, Clock::duration time) {
    const std::jthread latches{[this](const std::stop_token& stop) { use_latches(stop); }};
    const auto start = Clock::now();
    std::vector<long> heap_kb;
    for (long next = 0; held_ < names || in_flight_ > 0; std::this_thread::sleep_for(10ms)) {
      const double share = std::min(1.0, std::chrono::duration<double>{Clock::now() - start} / time);
      if (share * 200 >= static_cast<double>(heap_kb.size())) heap_kb.push_back(heap_in_use_kb());
      const auto due = static_cast<long>(share * static_cast<double>(names));
      for (long room = std::min(max_in_flight, due - held_) - in_flight_; room > 0; --room) use(next++);
    }
    testing::tell_parent(
        fmt::format("{} names held, {} calls failed in outages", held_.load(), failed_.load()));
    for (std::size_t fifth = 0; fifth < 5; ++fifth)
      testing::tell_parent(std::to_string(typical(heap_kb, fifth)));
  }

 private:
  void use(long number) {
    const std::string name = fmt::format("kind{}:{}", number % 1000, number);
    const LockOptions options{.lease = lease, .reentrant = number % 7 == 0, .fair = number % 11 == 0};
    ++in_flight_;
    const auto finish = [this](std::error_code error) {
      if (!is_expected(error)) throw_out(error);
      ++(error ? failed_ : held_);
      --in_flight_;
    };
    if (number % 10 == 8) {
      return async_run_once(
          client_, name, 50ms, [] {}, 1s, {.lease = lease}, {},
          [finish](const std::exception_ptr& failure, Once) { finish(code_of(failure)); });
    }
    lock_for(number, name, options).async_acquire(1s, [=, this](std::error_code error, LockGuard guard) {
      if (error || number % 50 > 1) return finish(error);
      const auto kept = std::make_shared<LockGuard>(std::move(guard));
      if (number % 50 == 0) {
        return kept->async_fencing_token([kept, finish](std::error_code, std::uint64_t) { finish({}); });
      }
      // Another client queues, and gives up.
      RedisLock{rival_, name, options}.async_acquire(
          50ms, [kept, finish](std::error_code, LockGuard) { finish({}); });
    });
  }

  /// These calls block, so they have a thread of their own. A latch may expire during a fault.
  void use_latches(const std::stop_token& stop) const {
    for (long number = 0; !stop.stop_requested(); ++number) {
      const CountDownLatch latch{client_, fmt::format("latch:{}", number)};
      std::error_code error;
      if (latch.arm(1, 500ms, error) && !latch.wait_for(10ms, error) && !error) latch.count_down(error);
      if (!is_expected(error) && error != Errc::no_latch) throw_out(error);
      std::this_thread::sleep_for(10ms);
    }
  }

  static std::error_code code_of(const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const Error& error) {
      return error.code();
    }
    return {};
  }

  Lockable lock_for(long number, const std::string& name, const LockOptions& options) const {
    if (number % 200 == 3) return RedLock{quorum_, name, options};
    switch (number % 10) {
      case 4:
        return ReadWriteLock{client_, name, options}.read();
      case 5:
        return ReadWriteLock{client_, name, options}.write();
      case 6:
        return Semaphore{client_, name, 3, options}.permits(2);
      case 7:
        return MultiLock{client_, {name, name + ":too"}, options};
      default:
        return RedisLock{client_, name, options};
    }
  }

  [[noreturn]] static void throw_out(std::error_code error) {
    testing::tell_parent("unexpected error: " + error.message());
    std::_Exit(1);
  }

  std::atomic<long> in_flight_{0};
  std::atomic<long> held_{0};
  std::atomic<long> failed_{0};
  Client client_;
  Client rival_;
  std::vector<Client> quorum_;
};

const long seconds = setting("REDISLOCK_SOAK_SECONDS", 10);

const testing::ChildProgram load{"soak-load", [](const testing::Arguments& urls) {
                                   Load work{urls};
                                   work.run(setting("REDISLOCK_SOAK_NAMES", 15'000),
                                            std::chrono::seconds{seconds});
                                   testing::hear_parent();
                                   return 0;
                                 }};

struct Usage {
  long memory_kb{0};
  long descriptors{0};
  long threads{0};
  long keys{0};
};

Usage measure(pid_t pid, Stage& stage) {
  const std::filesystem::path process = "/proc/" + std::to_string(pid);
  Usage usage{.descriptors = std::distance(std::filesystem::directory_iterator{process / "fd"}, {}),
              .keys = stage.key_count()};
  std::ifstream status{process / "status"};
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> usage.memory_kb;
    if (word == "Threads:") status >> usage.threads;
  }
  return usage;
}

Usage typical(const std::vector<Usage>& samples, std::size_t fifth) {
  Usage medians;
  for (long Usage::*figure : {&Usage::memory_kb, &Usage::descriptors, &Usage::threads, &Usage::keys}) {
    std::vector<long> values;
    for (const Usage& sample : samples) values.push_back(sample.*figure);
    medians.*figure = typical(values, fifth);
  }
  return medians;
}

/// A sanitizer keeps freed memory for itself. LeakSanitizer then looks for leaks in place of this test.
bool is_sanitized() { return !std::string_view{REDISLOCK_SANITIZE}.empty(); }

TEST(Soak, NothingGrows) {
  Stage stage{Layout::sentinel, 1, 1, {"any"}};
  testing::Child child{load, stage.urls()};
  std::vector<Deck::Card> cards = stage.mishaps();
  for (Deck::Card& card : stage.quorum_faults()) cards.push_back(std::move(card));
  Deck mishaps{1, std::move(cards)};
  Deck failovers{1, stage.failovers()};

  std::vector<Usage> samples;
  const auto start = Clock::now();
  const auto between_faults = std::chrono::milliseconds{std::clamp(seconds * 5, 300L, 5000L)};
  std::optional<std::string> outcome;
  while (!(outcome = child.try_read_line(between_faults))) {
    const auto elapsed = Clock::now() - start;
    ASSERT_LT(elapsed, 1s * seconds + 90s) << "the load has stalled or died";
    samples.push_back(measure(child.pid(), stage));
    if (elapsed < 1s * seconds) (samples.size() % 10 == 0 ? failovers : mishaps).play();
  }
  ASSERT_THAT(*outcome, ::testing::HasSubstr("names held"));
  ASSERT_FALSE(samples.empty());

  fmt::print("{} in {} s\n{}{}", *outcome, (Clock::now() - start) / 1s, failovers.tally(), mishaps.tally());
  std::vector<long> heap_kb;
  for (std::size_t fifth = 0; fifth < 5; ++fifth) {
    const Usage usage = typical(samples, fifth);
    heap_kb.push_back(std::stol(child.read_line()));
    fmt::print("fifth {}: {} kB of heap in use, {} kB resident, {} descriptors, {} threads, {} keys\n",
               fifth + 1, heap_kb.back(), usage.memory_kb, usage.descriptors, usage.threads, usage.keys);
  }
  const Usage early = typical(samples, 1);
  const Usage late = typical(samples, 4);
  if (!is_sanitized()) {
    EXPECT_LT(heap_kb[4], heap_kb[1] + 2048);
    EXPECT_LT(late.memory_kb, early.memory_kb + 8192);
  }
  // Connections open on demand, and a short run has not needed them all by then.
  const bool is_short = seconds < 600;
  EXPECT_LE(late.descriptors, early.descriptors + (is_short ? 24 : 2));
  EXPECT_LE(late.threads, early.threads + (is_short ? 8 : 2));
  EXPECT_LT(late.keys, 4 * max_in_flight);
  // Each of the four primaries keeps its fencing counter.
  EXPECT_TRUE(testing::eventually([&] { return stage.key_count() <= 4; }));
  fmt::print("{} keys at the end\n", stage.key_count());
  child.close_input();
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace redislock::chaos
