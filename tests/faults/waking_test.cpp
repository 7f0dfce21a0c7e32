// How waiters learn that it is their turn, and what happens when they cannot.
#include <gmock/gmock.h>
#include <malloc.h>

#include <redislock/redislock.hpp>

#include "scripts.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::IsEmpty;
using ::testing::StartsWith;

/// The rival holds "name", on a lease that is far longer than any test waits.
class Waking : public ProxiedServer {
 protected:
  /// Besides the rival.
  [[nodiscard]] bool subscribers_reach(int count) const {
    return eventually([&] { return server.info("pubsub_channels") == std::to_string(count + 1); });
  }

  const RedisLock lock{client, "name"};
  LockGuard holder{RedisLock{rival, "name", {.lease = 10min}}};
};

TEST_F(Waking, TheWinnerNeedsNoFurtherRoundTrip) {
  Contender waiter{lock};
  ASSERT_TRUE(subscribers_reach(1) && has_waiters(rival, "name", 1));
  proxy.hold(Direction::to_server);
  holder.release();
  const LockGuard granted = waiter.get();
  EXPECT_TRUE(granted.held());
  proxy.pass();
}

TEST_F(Waking, AReleaseTellsOneClientAndNotTheHerd) {
  std::deque<Contender> waiters;
  for (std::size_t count = 1; count <= 5; ++count) {
    waiters.emplace_back(RedisLock{Client{server.url()}, "name"});
    ASSERT_TRUE(has_waiters(rival, "name", count));
  }
  ASSERT_TRUE(subscribers_reach(5));
  server.command({"CONFIG", "RESETSTAT"});
  holder.release();
  const LockGuard granted = waiters.front().get();
  EXPECT_THAT(server.info("cmdstat_publish"), StartsWith("calls=1,"));
  EXPECT_TRUE(has_waiters(rival, "name", 4));
}

TEST_F(Waking, AReleaseBeforeTheSubscriptionIsNotMissed) {
  const Trap trap = proxy.once(Fault::hold_request, is_command("SUBSCRIBE"));
  Contender waiter{lock};
  ASSERT_TRUE(trap.wait() && has_waiters(rival, "name", 1));
  holder.release();
  proxy.pass();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Waking, WaitersAreServedInOrderWithEveryMessageLost) {
  proxy.drop_messages();
  std::deque<Contender> waiters;
  for (std::size_t count = 1; count <= 3; ++count) {
    waiters.emplace_back(RedisLock{client, "name", {.fair = true}});
    ASSERT_TRUE(has_waiters(rival, "name", count));
  }
  holder.release();
  for (Contender& next : waiters) EXPECT_EQ(next.get().release(), Release::released);
  // Each found its grant before that ran out.
  EXPECT_EQ(server.info("expired_keys"), "0");
}

TEST_F(Waking, AKilledSubscriptionComesBackAndMissesNoRelease) {
  Contender waiter{lock};
  ASSERT_TRUE(subscribers_reach(1) && has_waiters(rival, "name", 1));
  const LockGuard other{RedisLock{rival, "other"}};
  const Contender stays{RedisLock{client, "other"}};

  proxy.refuse();
  ASSERT_EQ(server.command({"CLIENT", "KILL", "TYPE", "pubsub"}).integer, 2);
  holder.release();
  proxy.accept();
  EXPECT_TRUE(waiter.get().held());
  EXPECT_TRUE(subscribers_reach(1));
}

TEST_F(Waking, AWaiterOutlastsARestartThatEmptiesTheQueue) {
  Contender waiter{lock};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  server.restart();
  EXPECT_TRUE(waiter.get().held());
  EXPECT_TRUE(fires(holder.lost()));
}

TEST_F(Waking, AGrantOfAShortLeaseIsFoundWithoutItsMessage) {
  proxy.drop_messages();
  Contender waiter{RedisLock{client, "name", {.lease = 200ms}}};
  EXPECT_FALSE(waiter.finishes(2s));
  proxy.forget_commands();
  EXPECT_FALSE(waiter.finishes(1s));
  EXPECT_GT(proxy.count(is_script(scripts::poll)), 2U);
  holder.release();
  EXPECT_NO_THROW(waiter.get());
}

TEST_F(Waking, AWaiterRejoinsAQueueThatWasDeleted) {
  Contender waiter{lock};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  ASSERT_EQ(server.command({"DEL", "redislock:queue:name"}).integer, 1);
  EXPECT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_TRUE(waiter.waiting());
}

TEST_F(Waking, MalformedMessagesAndThoseOfOtherTokensGrantNothing) {
  Contender waiter{lock};
  ASSERT_TRUE(subscribers_reach(1) && has_waiters(rival, "name", 1));
  const std::string channel = server.command({"PUBSUB", "CHANNELS"}).elements.at(0).text;
  const std::string own = rival.inspect("name").waiters.at(0).id;
  const std::string stale = rival.inspect("name").holders.at(0).id;
  for (const std::string& message : {std::string{}, std::string{"0"}, own, own + " ", own + " soon",
                                     own + " -1", own + " 1", own + " 0", stale + " 99999999999999"}) {
    server.command({"PUBLISH", channel, message});
  }
  EXPECT_FALSE(waiter.finishes(300ms));
  holder.release();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Waking, AWaiterThatTimesOutLeavesAtOnce) {
  EXPECT_FALSE(RedisLock(client, "name", {.fair = true}).try_acquire(100ms));
  EXPECT_TRUE(eventually([&] { return keys(server).size() == 1; }));
  EXPECT_EQ(server.info("expired_keys"), "0");
}

TEST_F(Waking, TwentyDeadWaitersCostOneWaiterLease) {
  std::deque<Holding> doomed;
  for (int i = 0; i < 20; ++i) doomed.emplace_back("lock", std::vector{server.url()});
  ASSERT_TRUE(eventually([&] { return rival.inspect("name").waiters.size() == doomed.size(); }, 30s));
  for (Holding& process : doomed) process.kill();

  holder.release();
  EXPECT_TRUE(RedisLock(client, "name", {.fair = true}).try_acquire(default_timeout));
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Waking, TheQueueOfADeadWaiterExpires) {
  Holding doomed{"lock", {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  doomed.kill();
  EXPECT_TRUE(eventually([&] { return keys(server).size() == 1; }));
}

TEST_F(Waking, AFrozenWaiterLosesItsGrantAndQueuesAgain) {
  Holding frozen{"lock", {server.url()}};
  ASSERT_TRUE(subscribers_reach(1) && has_waiters(rival, "name", 1));
  frozen.pause();
  holder.release();
  LockGuard successor{lock, default_timeout};

  frozen.resume();
  EXPECT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_EQ(frozen.try_read_line(100ms), std::nullopt);
  successor.release();
  EXPECT_TRUE(frozen.holds());
}

/// Zero under the sanitizers, which have allocators of their own, and look for leaks themselves.
std::int64_t heap_in_use() { return static_cast<std::int64_t>(::mallinfo2().uordblks); }

TEST_F(Waking, TenThousandNamesNeedOneChannelAndLeaveNothing) {
  constexpr int names = 10'000;
  const Client crowded{server.url(), {.command_timeout = 30s}};
  std::vector<Command> take;
  std::vector<Command> free_half;
  for (int i = 0; i < names; ++i) {
    take.push_back({"SET", std::to_string(i), "another"});
    if (i % 2 == 1) free_half.push_back({"DEL", std::to_string(i)});
  }
  server.pipeline(take);
  const std::int64_t heap_before = heap_in_use();

  std::atomic<int> timed_out = 0;
  std::atomic<int> granted = 0;
  for (int i = 0; i < names; ++i) {
    RedisLock{crowded, std::to_string(i)}.async_acquire(
        i % 2 == 0 ? Duration{1s} : forever, [&](std::error_code error, const LockGuard& /*guard*/) {
          if (error == Errc::timeout) ++timed_out;
          if (!error) ++granted;
        });
  }
  const std::int64_t heap_while_waiting = heap_in_use() - heap_before;
  EXPECT_TRUE(eventually([&] { return timed_out == names / 2; }, 40s)) << timed_out;
  EXPECT_TRUE(subscribers_reach(1));
  EXPECT_LT(std::stoi(server.info("connected_clients")), 20);

  server.pipeline(free_half);
  EXPECT_TRUE(eventually([&] { return granted == names / 2; }, 40s)) << granted;
  EXPECT_TRUE(eventually([&] { return server.command({"DBSIZE"}).integer == names / 2 + 1; }, 20s));
  EXPECT_TRUE(eventually([&] { return heap_in_use() - heap_before <= heap_while_waiting / 3; }))
      << heap_in_use() - heap_before << " bytes are left of " << heap_while_waiting;
}

}  // namespace
}  // namespace redislock::testing
