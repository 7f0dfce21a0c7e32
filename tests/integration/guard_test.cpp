// LockGuard, fencing tokens and re-entry, on one healthy server.
#include <gmock/gmock.h>

#include <redislock/redislock.hpp>

#include "scripts.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Guard = ProxiedServer;

void expect_holds_nothing(LockGuard& guard) {
  EXPECT_FALSE(guard.held());
  EXPECT_EQ(guard.remaining(), 0s);
  EXPECT_FAILS(guard.fencing_token(), Errc::lost);
  EXPECT_FAILS(guard.extend(1s), Errc::lost);
}

TEST(EmptyGuard, HoldsNothing) {
  LockGuard guard;
  expect_holds_nothing(guard);
  EXPECT_TRUE(guard.lost().stop_requested());
  EXPECT_EQ(guard.release(), Release::lost);
}

TEST_F(Guard, MovingTakesTheHoldAlong) {
  auto source = std::make_unique<LockGuard>(RedisLock{client, "moved"});
  LockGuard target{RedisLock{client, "replaced"}};
  target = std::move(*source);
  expect_holds_nothing(*source);
  source.reset();
  EXPECT_TRUE(target.held());
  EXPECT_THAT(keys(server), ElementsAre("moved"));
}

TEST_F(Guard, ReleasesWhenAnExceptionLeavesItsScope) {
  const auto fail_while_holding = [&] {
    const LockGuard guard{RedisLock{client, "name"}};
    throw std::logic_error{"the work failed"};
  };
  EXPECT_THROW(fail_while_holding(), std::logic_error);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Guard, ASecondReleaseRepeatsTheAnswerAndSendsNothing) {
  LockGuard guard{RedisLock{client, "name"}};
  EXPECT_EQ(guard.release(), Release::released);
  proxy.forget_commands();
  EXPECT_EQ(guard.release(), Release::released);
  expect_holds_nothing(guard);
  EXPECT_EQ(proxy.count(mentions("name")), 0U);
}

TEST_F(Guard, RemainingIsTheLeaseLessDriftAndNeedsNoServer) {
  const LockGuard guard{RedisLock{client, "name", {.lease = 100s}}};
  EXPECT_LE(guard.remaining(), 99s);
  const auto in_redis = time_to_live(server, "name");
  server.kill();
  EXPECT_LT(guard.remaining(), in_redis);
  EXPECT_GT(guard.remaining(), 80s);
}

TEST_F(Guard, ExtendLengthensTheKeyAndRenewalDoesNotUndoIt) {
  const LockGuard extended{RedisLock{client, "extended", {.lease = 1500ms}}};
  extended.extend(1h);
  extended.extend(1ms);
  const LockGuard renewed{RedisLock{client, "renewed", {.lease = 1500ms}}};
  proxy.forget_commands();
  ASSERT_TRUE(eventually([&] { return proxy.count(mentions("renewed")) >= 2; }));
  EXPECT_GT(time_to_live(server, "extended"), 59min);
  EXPECT_GT(extended.remaining(), 58min);
}

TEST_F(Guard, ExtendRefusesABadLeaseBeforeAnyIo) {
  const LockGuard guard{RedisLock{client, "name"}};
  proxy.forget_commands();
  for (const Duration lease : {Duration{0s}, Duration{-1s}, Duration{500us}}) {
    EXPECT_FAILS(guard.extend(lease), Errc::invalid_argument, "lease");
  }
  EXPECT_EQ(proxy.count(mentions("name")), 0U);
  EXPECT_TRUE(guard.held());
}

using Fencing = ProxiedServer;

TEST_F(Fencing, CostsNothingUntilAskedForAndIsThenConstant) {
  const LockGuard guard{RedisLock{client, "name"}};
  EXPECT_EQ(proxy.count(is_script(scripts::fence)), 0U);

  std::array<std::uint64_t, 8> seen{};
  std::vector<std::jthread> threads;
  for (std::uint64_t& token : seen) threads.emplace_back([&] { token = guard.fencing_token(); });
  threads.clear();
  proxy.forget_commands();
  EXPECT_THAT(seen, ::testing::Each(guard.fencing_token()));
  EXPECT_EQ(proxy.count(is_script(scripts::fence)), 0U);
}

TEST_F(Fencing, RisesAcrossExpiryAndARestartWithoutPersistence) {
  const LockGuard expiring{RedisLock{client, "name", {.lease = 1s, .watchdog = false}}};
  const std::uint64_t first = expiring.fencing_token();
  const std::uint64_t second = LockGuard{RedisLock{rival, "name"}}.fencing_token();
  EXPECT_GT(second, first);

  server.restart();
  EXPECT_GT(LockGuard(RedisLock(client, "name"), default_timeout).fencing_token(), second);
}

TEST_F(Fencing, IsRefusedOnceTheKeyBelongsToAnother) {
  const LockGuard guard{RedisLock{client, "order:42"}};
  server.command({"SET", "order:42", "another"});
  EXPECT_FAILS(guard.fencing_token(), Errc::lost, "order:42");
  EXPECT_FALSE(guard.held());
  EXPECT_TRUE(fires(guard.lost()));
}

TEST_F(Fencing, RisesWhenTheLockPassesBetweenThreadsOfOneClient) {
  const RedisLock lock{rival, "name"};
  std::atomic<std::uint64_t> last = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 100; ++round) {
        const LockGuard guard{lock};
        const std::uint64_t token = guard.fencing_token();
        EXPECT_GT(token, last.exchange(token));
      }
    });
  }
}

class Reentrant : public ProxiedServer {
 protected:
  /// The depth that Redis has, or 0.
  std::int64_t depth() const {
    const LockInfo info = rival.inspect("name");
    return info.holders.empty() ? 0 : info.holders.front().depth;
  }

  const RedisLock lock{client, "name", {.reentrant = true}};
};

TEST_F(Reentrant, KeepsAHashCounterAndFreesTheLockAtZero) {
  LockGuard outer{lock};
  LockGuard middle{lock};
  LockGuard inner{RedisLock{client, "name", {.reentrant = true}}};
  EXPECT_EQ(server.command({"TYPE", "name"}).text, "hash");
  EXPECT_EQ(lock.hold_count(), 3U);
  EXPECT_EQ(depth(), 3);

  EXPECT_EQ(outer.release(), Release::released);
  EXPECT_EQ(inner.release(), Release::released);
  EXPECT_FALSE(outer.held());
  EXPECT_TRUE(middle.held());
  EXPECT_EQ(lock.hold_count(), 1U);
  EXPECT_EQ(depth(), 1);
  EXPECT_FALSE(RedisLock(rival, "name", {.reentrant = true}).try_acquire());

  EXPECT_EQ(middle.release(), Release::released);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Reentrant, OnlyTheHoldingThreadReenters) {
  const LockGuard guard{lock};
  std::jthread{[&] {
    EXPECT_FALSE(lock.try_acquire(10ms));
    EXPECT_EQ(lock.hold_count(), 0U);
  }}.join();
  EXPECT_EQ(depth(), 1);
}

TEST_F(Reentrant, ALaterThreadDoesNotInheritTheHoldOfOneThatEnded) {
  LockGuard orphan;
  std::jthread{[&] { orphan = LockGuard{lock}; }}.join();
  std::jthread{[&] { EXPECT_FALSE(lock.try_acquire()); }}.join();
  EXPECT_EQ(orphan.release(), Release::released);
}

TEST_F(Reentrant, ExcludesAPlainLockBothWays) {
  for (const Client& other : {client, rival}) {
    const RedisLock plain{other, "name"};
    LockGuard counted{lock};
    EXPECT_FALSE(plain.try_acquire());
    Contender waiter{plain};
    EXPECT_FALSE(waiter.finishes(20ms));
    counted.release();

    const LockGuard granted = waiter.get();
    EXPECT_TRUE(granted.held());
    EXPECT_FALSE(lock.try_acquire());
  }
}

TEST_F(Reentrant, ReentersAheadOfWaiters) {
  const RedisLock fair{client, "name", {.reentrant = true, .fair = true}};
  LockGuard outer{fair};
  Contender waiter{RedisLock{rival, "name", {.fair = true}}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_EQ(LockGuard(fair, 0s).release(), Release::released);
  EXPECT_FALSE(waiter.finishes(50ms));
  outer.release();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Reentrant, AShortInnerLeaseNeverShortensTheOuter) {
  const LockGuard outer{RedisLock{client, "name", {.lease = 60s, .reentrant = true}}};
  LockGuard inner{RedisLock{client, "name", {.lease = 1s, .reentrant = true}}};
  EXPECT_GT(time_to_live(server, "name"), 45s);
  inner.release();
  EXPECT_GT(time_to_live(server, "name"), 45s);
  EXPECT_GT(outer.remaining(), 45s);
}

TEST_F(Reentrant, ALongInnerLeaseIsGranted) {
  const LockGuard outer{RedisLock{client, "name", {.lease = 5s, .watchdog = false, .reentrant = true}}};
  const LockGuard inner{RedisLock{client, "name", {.lease = 60s, .watchdog = false, .reentrant = true}}};
  EXPECT_GT(time_to_live(server, "name"), 45s);
  EXPECT_GT(inner.remaining(), 45s);
}

TEST_F(Reentrant, AllLevelsShareOneFencingTokenAndOneLoss) {
  LockGuard outer{lock};
  LockGuard inner{lock};
  EXPECT_EQ(inner.fencing_token(), outer.fencing_token());

  server.command({"DEL", "name"});
  EXPECT_FAILS(inner.extend(1min), Errc::lost);
  EXPECT_FALSE(outer.held());
  EXPECT_TRUE(fires(outer.lost()));
  EXPECT_EQ(lock.hold_count(), 0U);
  EXPECT_EQ(inner.release(), Release::lost);
  EXPECT_EQ(outer.release(), Release::lost);
}

TEST_F(Reentrant, ReentryIsNoWayIntoALockThatPassedToAnother) {
  const LockGuard stale{lock};
  server.command({"DEL", "name"});
  LockGuard successor{RedisLock{rival, "name", {.reentrant = true}}};

  std::error_code error;
  EXPECT_FALSE(lock.try_acquire(error));
  EXPECT_FALSE(stale.held());
  EXPECT_EQ(depth(), 1);
  EXPECT_EQ(successor.release(), Release::released);
}

TEST_F(Reentrant, PairsStandardLocksAndUnlocks) {
  lock.lock();
  lock.lock();
  lock.unlock();
  EXPECT_EQ(depth(), 1);
  lock.unlock();
  EXPECT_EQ(depth(), 0);
}

}  // namespace
}  // namespace redislock::testing
