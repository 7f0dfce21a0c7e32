#include <array>
#include <atomic>
#include <redislock/multi_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <thread>

#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using Names = std::vector<std::string>;

class Multi : public ProxiedServer {
 protected:
  MultiLock both(const LockOptions& options = {}) const { return {client, {"x", "y"}, options}; }

  RedisLock their_x{rival, "x"};
  RedisLock their_y{rival, "y"};
};

/// Threads take overlapping sets of names, each in an order of its own.
void contend_in_every_order(const std::vector<Client>& clients) {
  const std::vector<Names> sets{{"x", "y"}, {"y", "x"}, {"y", "z"}, {"z", "x"}, {"z", "y", "x"}, {"y"}};
  std::array<std::atomic<int>, 3> inside{};
  std::vector<std::jthread> threads;
  for (const Names& names : sets) {
    threads.emplace_back([&, lock = MultiLock{clients[threads.size() % clients.size()], names}] {
      for (int round = 0; round < 100; ++round) {
        const std::optional guard = lock.try_acquire(60s);
        ASSERT_TRUE(guard);
        for (const std::string& name : names) EXPECT_EQ(++inside.at(name[0] - 'x'), 1);
        std::this_thread::sleep_for(100us);
        for (const std::string& name : names) --inside.at(name[0] - 'x');
      }
    });
  }
}

TEST_F(Multi, ExcludesALockOnAnyMember) {
  {
    const LockGuard guard{both()};
    EXPECT_FALSE(their_x.try_acquire());
    EXPECT_FALSE(their_y.try_acquire());
    EXPECT_FALSE(RedisLock(client, "y").try_acquire());
  }
  EXPECT_TRUE(keys(server).empty());
}

TEST_F(Multi, TakesAllOrNothing) {
  for (const Duration wait : {0ms, 50ms}) {
    for (const RedisLock& member : {their_x, their_y}) {
      const LockGuard taken{member};
      EXPECT_FALSE(both().try_acquire(wait));
      EXPECT_TRUE(eventually([&] { return keys(server) == Names{member.name()}; }));
    }
  }
}

TEST_F(Multi, RollsBackAfterAnError) {
  server.command({"RPUSH", "y", "data"});
  EXPECT_FAILS(LockGuard{both()}, Errc::wrong_type, "y");
  EXPECT_TRUE(eventually([&] { return keys(server) == Names{"y"}; }));
}

TEST_F(Multi, RollsBackWhenCancelled) {
  const LockGuard taken{their_y};
  Contender waiter{both()};
  ASSERT_TRUE(has_waiters(rival, "y", 1));
  waiter.cancel();
  EXPECT_FAILS(waiter.get(), Errc::cancelled, "x, y");
  EXPECT_TRUE(eventually([&] { return keys(server) == Names{"y"}; }));
}

TEST_F(Multi, GivesBackGrantsThatArriveAfterACancellation) {
  ASSERT_TRUE(both().try_acquire());
  proxy.hold(Direction::to_client);
  Contender waiter{both()};
  ASSERT_TRUE(eventually([&] { return exists(server, "y"); }));
  waiter.cancel();
  EXPECT_FAILS(waiter.get(), Errc::cancelled);
  proxy.pass();
  EXPECT_TRUE(eventually([&] { return keys(server).empty(); }));
}

TEST_F(Multi, HoldsNoLaterNameWhileItWaits) {
  const LockGuard taken{their_x};
  const Contender waiter{both()};
  ASSERT_TRUE(has_waiters(rival, "x", 1));
  EXPECT_TRUE(their_y.try_acquire(default_timeout));
}

TEST_F(Multi, StandsInLineBehindItsClientsOtherCallsWithoutAsking) {
  const RedisLock first{client, "acct:1"};
  LockGuard holder = Contender{first.owned_by(Owner::unique())}.get();
  Contender ahead{first};
  ASSERT_TRUE(has_waiters(rival, "acct:1", 1));
  const MultiLock lock{client, {"acct:1", "acct:2"}};
  {
    const LockGuard ours{RedisLock{client, "acct:2"}};
    EXPECT_FAILS(LockGuard{lock}, Errc::deadlock, "acct:2");
  }

  proxy.forget_commands();
  Contender behind{lock};
  EXPECT_FALSE(behind.finishes(200ms));
  EXPECT_EQ(proxy.count(mentions("acct:2")), 0U);
  holder.release();
  ahead.get().release();
  EXPECT_TRUE(behind.get().held());
}

TEST_F(Multi, CostsOneRoundTripEachWay) {
  const MultiLock lock{client, {"acct:1", "acct:2", "acct:3", "acct:4", "acct:5"}};
  ASSERT_TRUE(lock.try_acquire());  // connects, and loads the script

  // With every reply held back, only what the first round sends can reach the server.
  proxy.hold(Direction::to_client);
  Contender taker{lock};
  EXPECT_TRUE(eventually([&] { return keys(server).size() == 5; }));
  proxy.forget_commands();
  proxy.pass();
  LockGuard guard = taker.get();
  EXPECT_EQ(proxy.count(mentions("acct:")), 0U);
  proxy.hold(Direction::to_client);
  guard.async_release();
  EXPECT_TRUE(eventually([&] { return keys(server).empty(); }));
  proxy.pass();
}

TEST_F(Multi, NeverDeadlocksWhateverTheOrder) {
  proxy.stop_recording();
  contend_in_every_order({client, rival});
}

TEST_F(Multi, ANameGivenTwiceCountsOnce) {
  LockGuard guard{MultiLock{client, {"x", "y", "x"}}};
  EXPECT_EQ(keys(server), (Names{"x", "y"}));
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Multi, TakesUpToAThousandNames) {
  Names names;
  for (int i = 0; i < 1000; ++i) names.push_back("n:" + std::to_string(i));
  LockGuard guard{MultiLock{client, names}};
  EXPECT_EQ(keys(server).size(), 1000U);
  EXPECT_GT(guard.fencing_token("n:999"), 0U);
  EXPECT_EQ(guard.release(), Release::released);

  names.emplace_back("one more");
  EXPECT_FAILS(MultiLock(client, names), Errc::invalid_argument, "1000", "1001");
}

TEST_F(Multi, RefusesBadArguments) {
  EXPECT_FAILS(MultiLock(client, {}), Errc::invalid_argument, "names");
  EXPECT_FAILS(MultiLock(client, Names{"x", ""}), Errc::invalid_argument, "name");
  EXPECT_FAILS(both({.lease = 0ms}), Errc::invalid_argument, "lease");
  EXPECT_FAILS(both({.max_hold = -1s}), Errc::invalid_argument, "max_hold");
}

TEST_F(Multi, EveryMemberIsValidAfterAWaitLongerThanTheLease) {
  LockGuard taken{their_y};
  Contender waiter{both({.lease = 1s, .watchdog = false})};
  ASSERT_TRUE(has_waiters(rival, "y", 1));
  LockGuard interloper{their_x, default_timeout};
  taken.release();
  EXPECT_FALSE(waiter.finishes(100ms));
  interloper.release();
  const LockGuard guard = waiter.get();
  EXPECT_TRUE(exists(server, "x") && exists(server, "y"));
}

TEST_F(Multi, AFixedLeaseCountsFromTheEndOfTheWait) {
  LockGuard taken{their_y};
  Contender waiter{both({.lease = 60s, .watchdog = false})};
  ASSERT_TRUE(has_waiters(rival, "y", 1));
  server.command({"PEXPIRE", "x", "20000"});  // as if the wait had taken 40 s
  taken.release();
  const LockGuard guard = waiter.get();
  EXPECT_GT(time_to_live(server, "x"), 40s);
}

TEST_F(Multi, TheHoldLimitCountsFromTheEndOfTheWait) {
  LockGuard taken{their_y};
  Contender waiter{both({.max_hold = 1500ms})};
  ASSERT_TRUE(has_waiters(rival, "y", 1));
  ASSERT_FALSE(waiter.finishes(700ms));
  const Stopwatch stopwatch;
  taken.release();
  const LockGuard guard = waiter.get();
  EXPECT_LE(guard.remaining(), 1500ms);
  EXPECT_TRUE(fires(guard.lost()));
  EXPECT_GE(stopwatch.elapsed(), 1500ms);
}

TEST_F(Multi, IsLostWithAnyMemberAndStopsRenewingTheRest) {
  LockGuard guard{both({.lease = 900ms})};
  their_y.force_unlock();
  EXPECT_TRUE(fires(guard.lost()));
  EXPECT_FALSE(guard.held());
  EXPECT_FAILS(guard.fencing_token("x"), Errc::lost);
  EXPECT_FAILS(guard.extend(1min), Errc::lost);
  LockGuard successor{their_x, default_timeout};
  EXPECT_EQ(guard.release(), Release::lost);
  EXPECT_EQ(successor.release(), Release::released);
}

TEST_F(Multi, AReleaseThatFindsAMemberGoneFreesTheRest) {
  LockGuard guard{both()};
  their_x.force_unlock();
  EXPECT_EQ(guard.release(), Release::lost);
  EXPECT_FALSE(exists(server, "y"));
}

TEST_F(Multi, AKilledHolderFreesEveryMember) {
  Holding child{"multi", {server.url()}, 800ms};
  ASSERT_TRUE(child.holds());
  Contender waiter{MultiLock{client, {"other", "name"}}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  child.kill();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Multi, AWaiterKilledHalfWayFreesWhatItHad) {
  LockGuard taken{RedisLock{rival, "other"}};
  Holding child{"multi", {server.url()}, 800ms};
  ASSERT_TRUE(has_waiters(rival, "other", 1));
  ASSERT_TRUE(exists(server, "name"));
  child.kill();
  taken.release();
  EXPECT_TRUE(primitive("multi", {client}).try_acquire(default_timeout));
}

TEST_F(Multi, HasATokenForItsMembersOnly) {
  const LockGuard guard{both()};
  EXPECT_EQ(guard.fencing_token("x"), guard.fencing_token());
  EXPECT_EQ(guard.fencing_token("y"), guard.fencing_token());
  EXPECT_FAILS(guard.fencing_token("z"), Errc::invalid_argument);
}

TEST_F(Multi, AThreadCannotWaitForAMemberThatItHolds) {
  const LockGuard theirs{their_x, default_timeout};
  const LockGuard ours{RedisLock{client, "y"}};
  EXPECT_FAILS(LockGuard{both()}, Errc::deadlock, "y");
}

TEST_F(Multi, ReentersWithTheSameToken) {
  LockGuard outer{both({.reentrant = true})};
  const std::uint64_t token = outer.fencing_token();
  {
    const MultiLock again{client, {"y", "x"}, {.reentrant = true}};
    const LockGuard inner{again};
    EXPECT_EQ(again.hold_count(), 2U);
    EXPECT_EQ(inner.fencing_token(), token);
  }
  EXPECT_FALSE(their_y.try_acquire());
  EXPECT_EQ(outer.release(), Release::released);
  EXPECT_TRUE(their_y.try_acquire());
}

TEST_F(Multi, ReportsOneEventForEachCall) {
  ASSERT_TRUE(both().try_acquire());
  const LockGuard taken{their_y};
  ASSERT_FALSE(both().try_acquire());
  ASSERT_FALSE(both().try_acquire(10ms));
  const auto counts = client.metrics().total();
  EXPECT_EQ(std::tie(counts.acquired, counts.released, counts.busy, counts.timed_out),
            std::tuple(1U, 1U, 1U, 1U));
}

TEST_F(Multi, ReportsTheRenewalsOfItsMembersAndTheirErrors) {
  const LockGuard guard{both({.lease = 3s})};
  EXPECT_TRUE(eventually([&] { return client.metrics().groups["x"].renewed >= 2; }));
  server.kill();
  EXPECT_TRUE(eventually([&] { return client.metrics().groups["x"].errors > 0; }));
  EXPECT_EQ(client.metrics().groups.size(), 1U);
}

TEST_F(Multi, RidesOutAnOutageAndDoesNotCallItBusy) {
  server.kill();
  EXPECT_FAILS(both().try_acquire(200ms), Errc::unavailable, "x, y", std::to_string(proxy.port()));
  Contender waiter{both()};
  EXPECT_FALSE(waiter.finishes(200ms));
  server.restart();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Multi, LeavesTheRetriesOfAnOutageToOneMember) {
  server.command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  Contender waiter{MultiLock{client, {"acct:1", "acct:2"}}};
  ASSERT_TRUE(eventually([&] { return proxy.count(mentions("acct:1")) >= 5; }));
  EXPECT_FALSE(waiter.finishes(1500ms));
  EXPECT_EQ(proxy.count(mentions("acct:2")), 1U);
  server.command({"CONFIG", "SET", "min-replicas-to-write", "0"});
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Multi, TheOutageTimeoutEndsAnOutageButNotTheWaitThatFollowsOne) {
  const MultiLock lock{Client{proxy.url(), {.outage_timeout = 1s}}, {"acct:1", "acct:2"}};
  LockGuard taken{RedisLock{rival, "acct:1"}};
  const Trap hiccup = proxy.replace_reply(mentions("acct:1"), "-NOREPLICAS Not enough good replicas\r\n");
  Contender waiter{lock};
  ASSERT_TRUE(hiccup.wait());
  EXPECT_FALSE(waiter.finishes(1500ms));
  taken.release();
  EXPECT_TRUE(waiter.get().held());

  server.kill();
  EXPECT_FAILS(Contender{lock}.get(5s), Errc::unavailable, "acct:1, acct:2");
}

TEST_F(Multi, AnOutageThatHasEndedDoesNotCountTowardsTheNext) {
  const MultiLock lock{Client{proxy.url(), {.outage_timeout = 3s}}, {"acct:1", "acct:2"}};
  LockGuard taken{RedisLock{rival, "acct:1"}};
  const Trap hiccup = proxy.replace_reply(mentions("acct:1"), "-NOREPLICAS Not enough good replicas\r\n");
  Contender waiter{lock};
  ASSERT_TRUE(hiccup.wait());
  EXPECT_FALSE(waiter.finishes(2500ms));
  server.command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  EXPECT_FALSE(waiter.finishes(1s));
  server.command({"CONFIG", "SET", "min-replicas-to-write", "0"});
  taken.release();
  EXPECT_TRUE(waiter.get().held());
}

TEST(MultiOnACluster, SpansNodesWithoutDeadlockAndKeepsTokensRising) {
  Cluster cluster;
  const Client client{cluster.url()};
  ASSERT_NE(&cluster.owner("x"), &cluster.owner("z"));
  contend_in_every_order({client, Client{cluster.url()}});

  // One member's counter is an hour ahead, as if its server's clock were.
  const std::uint64_t ahead = LockGuard{RedisLock{client, "x"}}.fencing_token() + 3'600'000'000;
  const Server& node = cluster.owner("x");
  const Reply counters = node.command({"KEYS", "redislock:*fence"});
  ASSERT_EQ(counters.elements.size(), 1U);
  node.command({"SET", counters.elements[0].text, std::to_string(ahead)});

  const std::uint64_t token = LockGuard{MultiLock{client, {"x", "z"}}}.fencing_token("z");
  EXPECT_GT(token, ahead);
  EXPECT_GT(LockGuard{RedisLock(client, "z")}.fencing_token(), token);
  EXPECT_GT(LockGuard{RedisLock(client, "x")}.fencing_token(), token);
}

}  // namespace
}  // namespace redislock::testing
