// Threads that block, and are woken in batches.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <future>
#include <mutex>
#include <redislock/detail/faces.hpp>
#include <thread>
#include <vector>

#include "net/socket.hpp"
#include "support/cork.hpp"
#include "support/eventually.hpp"

namespace redislock::testing {
namespace {

// The last to arrive wakes all others, on whichever CPUs they sleep. One lost wake stops them all.
TEST(Parking, WakesEveryThreadOfABatch) {
  constexpr std::size_t thread_count = 70;
  constexpr int rounds = 300;
  std::mutex mutex;
  std::vector<Function<void(int)>> arrived;
  const auto meet = [&](int round) {
    return redislock::detail::block_on<int>([&](auto done) {
      const std::scoped_lock lock{mutex};
      arrived.emplace_back(done);
      if (arrived.size() < thread_count) return;
      for (auto& wake : std::exchange(arrived, {})) wake(round);
    });
  };

  std::atomic<std::size_t> finished{0};
  std::vector<std::jthread> threads(thread_count);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      for (int round = 0; round < rounds; ++round) EXPECT_EQ(meet(round), round);
      ++finished;
    }};
  }
  EXPECT_TRUE(eventually([&] { return finished == thread_count; }, 6 * default_timeout));
}

// The wake finds the thread asleep, looking out or asleep again, by chance.
TEST(Parking, AnAlertNeitherEndsAWaitNorLosesItsWake) {
  for (int round = 0; round < 2000; ++round) {
    redislock::detail::Blocker blocker;
    std::atomic<bool> woken{false};
    const std::jthread waker{[&] {
      std::this_thread::sleep_for(round % 2 * 50us);
      blocker.alert();
      for (const TimePoint end = Clock::now() + round % 61 * 1us; Clock::now() < end;) continue;
      woken = true;
      blocker.wake();
    }};
    blocker.wait();
    ASSERT_TRUE(woken);
  }
}

class Dozing : public ::testing::Test {
 protected:
  /// Blocks until `done` is called, and dozes on `input` first. Returns whether that was cut short.
  bool doze(const std::function<void(Function<void(int)> done)>& start) const {
    const TimePoint since = Clock::now();
    redislock::detail::block_on<int>([&](auto done) {
      Cork::defer([&, done] {
        Cork::before_sleep([&] { Cork::doze(input.get(), bell.get(), 1min); });
        start(done);
      });
    });
    return Clock::now() - since < 1min;
  }

  [[nodiscard]] bool bell_rings() const {
    pollfd watched{bell.get(), POLLIN, 0};
    return ::poll(&watched, 1, 0) == 1;
  }

  const net::Descriptor input{::eventfd(0, EFD_CLOEXEC)};
  const net::Descriptor bell{::eventfd(0, EFD_CLOEXEC)};
};

// The wake comes before the doze, during it or as it ends, by chance.
TEST_F(Dozing, EndsWithTheCallAndLeavesTheBellSilent) {
  for (int round = 0; round < 600; ++round) {
    if (round == 300) ::eventfd_write(input.get(), 1);
    std::future<void> waker;
    ASSERT_TRUE(doze([&](Function<void(int)> done) {
      waker = std::async(std::launch::async, [round, done = std::move(done)]() mutable {
        std::this_thread::sleep_for(round % 3 * 50us);
        done(0);
      });
    }));
    waker.get();
    ASSERT_FALSE(bell_rings());
  }
}

}  // namespace
}  // namespace redislock::testing
