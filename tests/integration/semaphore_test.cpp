#include <atomic>
#include <redislock/semaphore.hpp>
#include <thread>

#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

class Permits : public ProxiedServer {
 protected:
  Semaphore ours{client, "name", 3};
  Semaphore theirs{rival, "name", 3};
};

TEST_F(Permits, AreGrantedUpToTheLimit) {
  EXPECT_EQ(ours.available(), 3);
  {
    const LockGuard one{ours};
    EXPECT_FALSE(theirs.permits(3).try_acquire());
    const LockGuard two{theirs.permits(2)};
    EXPECT_EQ(ours.available(), 0);
    EXPECT_FALSE(ours.try_acquire());
    EXPECT_FALSE(theirs.try_acquire(20ms));
  }
  EXPECT_EQ(theirs.available(), 3);
  EXPECT_TRUE(eventually([&] { return keys(server).empty(); }));
}

TEST_F(Permits, CostOneCommandEachWay) {
  ASSERT_TRUE(ours.try_acquire());  // connects, and loads the scripts
  proxy.forget_commands();
  ASSERT_TRUE(ours.permits(2).try_acquire());
  EXPECT_EQ(proxy.count(mentions("name")), 2U);
}

TEST_F(Permits, HaveOwners) {
  Holding child{"permit", {server.url()}};
  ASSERT_TRUE(child.holds());
  const LockGuard two{ours.permits(2)};
  std::map<std::int64_t, std::int64_t> by_process;
  for (const Holder& holder : rival.inspect("name").holders) by_process[holder.pid] += holder.permits;
  EXPECT_EQ(by_process.size(), 2U);
  EXPECT_EQ(by_process[child.pid()], 1);
}

TEST_F(Permits, AllComeBackAfterACrash) {
  Holding child{"permits", {server.url()}, 800ms};
  ASSERT_TRUE(child.holds());
  EXPECT_EQ(ours.available(), 0);
  const Crowd waiters{ours, 4};
  child.kill();
  EXPECT_LE(time_left_to_child(server), 800ms);
  EXPECT_TRUE(waiters.reaches(3));
  EXPECT_EQ(theirs.available(), 0);
}

TEST_F(Permits, OfTheLivingStayWhileThoseOfTheDeadReturn) {
  Holding dead{"permit", {server.url()}, 800ms};
  Holding live{"permit", {server.url()}, 800ms};
  ASSERT_TRUE(dead.holds() && live.holds());
  dead.kill();
  EXPECT_TRUE(eventually([&] { return ours.available() == 2; }));
  Contender all{ours.permits(3)};
  EXPECT_FALSE(all.finishes(4 * 800ms));
  EXPECT_EQ(theirs.available(), 2);
  EXPECT_EQ(live.release(), Release::released);
  EXPECT_TRUE(all.get().held());
}

TEST_F(Permits, OfMoreDeadHoldersThanOneScriptClearsAreFreeToATry) {
  const Semaphore pool{rival, "name", 1000};
  const LockGuard alive{pool};
  const Semaphore unrenewed{client, "name", 1000, {.lease = 1min, .watchdog = false}};
  std::vector<LockGuard> dead;
  while (dead.size() < 350) dead.push_back(unrenewed.try_acquire().value());
  // All leases end at one moment, so that none of these acquisitions has cleared away an earlier one.
  server.command({"EVAL", R"(
    for _, token in ipairs(redis.call("ZREVRANGE", KEYS[1], 0, 349)) do redis.call("ZADD", KEYS[1], 1, token) end)",
                  "1", "name"});
  EXPECT_TRUE(pool.permits(999).try_acquire());
}

TEST_F(Permits, LockedThroughATemporaryHandleStayUntilUnlocked) {
  ours.permits(2).lock();
  ASSERT_TRUE(ours.permits(1).try_lock());
  EXPECT_EQ(theirs.available(), 0);
  ours.permits(2).unlock();
  EXPECT_EQ(theirs.available(), 2);
  ours.unlock();
  EXPECT_EQ(theirs.available(), 3);
}

TEST_F(Permits, ReleasedTwiceCountOnce) {
  const LockGuard kept{theirs.permits(2)};
  LockGuard guard{ours};
  guard.release();
  guard.release();
  ours.unlock();
  EXPECT_EQ(ours.available(), 1);
}

TEST_F(Permits, ReleasedAfterExpiryFreeNothing) {
  Holding child{"permits", {server.url()}, 500ms};
  ASSERT_TRUE(child.holds());
  child.pause();
  const LockGuard all{ours.permits(3), default_timeout};
  child.resume();
  EXPECT_EQ(child.release(), Release::lost);
  EXPECT_EQ(theirs.available(), 0);
}

TEST_F(Permits, CountOnceWhenRequestsAreReplayed) {
  const LockGuard kept{theirs};
  proxy.forget_commands();
  LockGuard guard{ours};
  for (const Command& sent : proxy.commands()) {
    if (mentions("name")(sent)) server.command(sent);
  }
  EXPECT_EQ(theirs.available(), 1);

  proxy.forget_commands();
  guard.release();
  const LockGuard next{theirs};
  ASSERT_GT(proxy.count(mentions("name")), 0U);
  for (const Command& sent : proxy.commands()) server.command(sent);
  EXPECT_EQ(theirs.available(), 1);
}

TEST_F(Permits, ALargeRequestIsNotOvertaken) {
  LockGuard one{ours};
  Contender all{theirs.permits(3)};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_FALSE(ours.try_acquire());
  const Crowd small{ours, 2};
  ASSERT_TRUE(has_waiters(rival, "name", 3));
  one.release();
  LockGuard three = all.get();
  EXPECT_EQ(small.holding(), 0U);
  three.release();
  EXPECT_TRUE(small.reaches(2));
}

TEST_F(Permits, AKilledLargeRequestStopsBlockingSmallOnes) {
  const LockGuard one{ours};
  Holding all{"permits", {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  all.kill();
  EXPECT_TRUE(theirs.try_acquire(default_timeout));
}

TEST_F(Permits, NeverExceedTheLimitUnderLoadAndEveryoneIsServed) {
  proxy.stop_recording();
  constexpr int threads = 9;
  std::atomic<int> taken{0};
  std::atomic<int> served{0};
  const auto work = [&](const std::stop_token& stop, const Semaphore& pool, int count) {
    for (int round = 1; !stop.stop_requested(); ++round) {
      const LockGuard guard{pool.permits(count)};
      EXPECT_LE(taken += count, 3);
      std::this_thread::sleep_for(300us);
      taken -= count;
      if (round == 30) ++served;
    }
  };
  std::vector<std::jthread> workers;
  for (int i = 0; i < threads; ++i) workers.emplace_back(work, i % 2 == 0 ? ours : theirs, i < 2 ? 3 - i : 1);
  EXPECT_TRUE(eventually([&] { return served == threads; }, 60s));
}

TEST_F(Permits, GrowthAdmitsWaitersUpToTheNewLimit) {
  const LockGuard all{ours.permits(3)};
  const Crowd waiters{ours, 4};
  ASSERT_TRUE(has_waiters(rival, "name", 4));
  theirs.set_limit(5);
  EXPECT_EQ(rival.inspect("name").waiters.size(), 2U);
  EXPECT_TRUE(waiters.reaches(2));
  EXPECT_EQ(ours.limit(), 5);
  EXPECT_EQ(ours.available(), 0);
}

TEST_F(Permits, GrowthThatAKilledWaiterTakesUpComesBackOnce) {
  const LockGuard all{ours.permits(3)};
  Holding doomed{"permit", {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  const Crowd waiters{ours, 4};
  ASSERT_TRUE(has_waiters(rival, "name", 5));
  doomed.kill();
  theirs.set_limit(5);
  EXPECT_TRUE(waiters.reaches(2));
  EXPECT_TRUE(has_waiters(rival, "name", 2));
  EXPECT_EQ(ours.available(), 0);
}

TEST_F(Permits, ACutTakesNothingFromHoldersAndAdmitsNobodyAboveIt) {
  LockGuard two{ours.permits(2)};
  LockGuard one{ours};
  Contender waiter{theirs};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  theirs.set_limit(1);
  EXPECT_EQ(two.release(), Release::released);
  EXPECT_EQ(ours.available(), 0);
  EXPECT_FALSE(waiter.finishes(100ms));
  EXPECT_EQ(one.release(), Release::released);
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Permits, ACutBelowAWaitingRequestFailsItAndUnblocksTheRest) {
  const LockGuard one{ours};
  Contender all{theirs.permits(3)};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  Contender small{ours};
  ASSERT_TRUE(has_waiters(rival, "name", 2));
  theirs.set_limit(2);
  EXPECT_FAILS(all.get(), Errc::invalid_argument, "name");
  EXPECT_TRUE(small.get().held());
}

TEST_F(Permits, AChangedLimitOutlastsItsHoldersAndSuitsOldAndNewClients) {
  ASSERT_TRUE(ours.try_acquire());
  ours.set_limit(5);
  EXPECT_TRUE(theirs.permits(5).try_acquire());
  EXPECT_TRUE(Semaphore(rival, "name", 5).try_acquire());
  ours.set_limit(2);
  EXPECT_EQ(Semaphore(rival, "name", 5).limit(), 2);
  EXPECT_FAILS(theirs.permits(3).try_acquire(), Errc::invalid_argument, "name");
  EXPECT_FAILS(Semaphore(rival, "name", 4).try_acquire(), Errc::limit_mismatch, "name");
  for (const std::string& key : keys(server)) EXPECT_GT(time_to_live(server, key), 0ms) << key;
}

TEST_F(Permits, ClientsThatDisagreeOnTheLimitAreTold) {
  const Semaphore larger{rival, "name", 10};
  {
    const LockGuard one{ours};
    EXPECT_FAILS(larger.try_acquire(), Errc::limit_mismatch, "name", "3", "10");
    EXPECT_FAILS(LockGuard{larger}, Errc::limit_mismatch);
    EXPECT_FAILS(larger.available(), Errc::limit_mismatch);
    EXPECT_FAILS(Semaphore(client, "name", 2).try_acquire(), Errc::limit_mismatch);
  }
  EXPECT_TRUE(larger.permits(10).try_acquire());
}

TEST_F(Permits, ImpossibleCountsAreRefused) {
  EXPECT_FAILS(LockGuard{ours.permits(4)}, Errc::invalid_argument, "4", "3");
  EXPECT_FAILS(ours.permits(0), Errc::invalid_argument, "permit");
  EXPECT_FAILS(ours.permits(-1), Errc::invalid_argument, "permit");
  for (const std::int64_t limit : {0L, -1L, 1'000'000'001L, std::numeric_limits<std::int64_t>::max()}) {
    EXPECT_FAILS(Semaphore(client, "name", limit), Errc::invalid_argument, "limit");
    EXPECT_FAILS(ours.set_limit(limit), Errc::invalid_argument, "limit");
  }
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Permits, TheGreatestLimitIsCountedExactly) {
  const Semaphore huge{client, "name", 1'000'000'000};
  const LockGuard most{huge.permits(999'999'999)};
  EXPECT_EQ(huge.available(), 1);
  EXPECT_FALSE(huge.permits(2).try_acquire());
  EXPECT_TRUE(huge.try_acquire());
}

TEST_F(Permits, WhetherAThreadWaitsForItselfGoesByThePresentLimit) {
  const LockGuard two{ours.permits(2)};
  theirs.set_limit(4);
  EXPECT_TRUE(LockGuard{ours.permits(2)}.held());
  theirs.set_limit(2);
  EXPECT_FAILS(LockGuard{ours}, Errc::deadlock, "name");
}

TEST_F(Permits, AThreadCannotWaitForThoseThatItHolds) {
  const LockGuard one{ours};
  const LockGuard another{ours};
  EXPECT_FAILS(LockGuard{ours.permits(2)}, Errc::deadlock, "name");
}

TEST_F(Permits, AThreadThatHoldsSomeMayWaitForOthers) {
  const LockGuard one{ours};
  std::jthread releaser{[this, rest = LockGuard{theirs.permits(2)}]() mutable {
    EXPECT_TRUE(has_waiters(rival, "name", 1));
    rest.release();
  }};
  EXPECT_TRUE(LockGuard{ours}.held());
}

}  // namespace
}  // namespace redislock::testing
