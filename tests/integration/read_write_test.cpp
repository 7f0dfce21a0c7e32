#include <atomic>
#include <future>
#include <redislock/read_write_lock.hpp>
#include <shared_mutex>
#include <thread>

#include "support/handled.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

class ReadWrite : public ProxiedServer {
 protected:
  std::size_t holders() const { return rival.inspect("name").holders.size(); }

  /// Starts an upgrade on a thread of its own.
  static std::future<std::optional<LockGuard>> upgrading(const ReadWriteLock& lock,
                                                         const LockGuard& reading) {
    return std::async(std::launch::async, [&] { return lock.try_upgrade(reading, default_timeout); });
  }

  ReadWriteLock ours{client, "name"};
  ReadWriteLock theirs{rival, "name"};
};

TEST_F(ReadWrite, ReadersShareAndAWriterIsAlone) {
  {
    const LockGuard first{ours.read()};
    EXPECT_TRUE(ours.read().try_acquire());
    EXPECT_TRUE(theirs.read().try_acquire());
    EXPECT_FALSE(ours.write().try_acquire());
    EXPECT_FALSE(theirs.write().try_acquire());
  }
  {
    const LockGuard writing{ours.write()};
    EXPECT_FALSE(ours.read().try_acquire());
    EXPECT_FALSE(theirs.read().try_acquire());
    EXPECT_FALSE(theirs.write().try_acquire());
  }
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(ReadWrite, WorksWithTheStandardLocks) {
  {
    const std::shared_lock reading{ours};
    EXPECT_TRUE(std::shared_lock(theirs, std::try_to_lock).owns_lock());
    EXPECT_FALSE(std::unique_lock(theirs, 20ms).owns_lock());
  }
  {
    const std::unique_lock writing{ours};
    EXPECT_FALSE(std::shared_lock(theirs, 20ms).owns_lock());
    EXPECT_FALSE(std::shared_lock(theirs, std::chrono::steady_clock::now() + 20ms).owns_lock());
  }
  EXPECT_TRUE(theirs.try_acquire());
}

TEST_F(ReadWrite, EachSideCostsOneCommandEachWay) {
  for (const Lockable& side : {ours.read(), ours.write()}) {
    ASSERT_TRUE(side.try_acquire());  // connects, and loads the scripts
    proxy.forget_commands();
    ASSERT_TRUE(side.try_acquire());
    EXPECT_EQ(proxy.count(mentions("name")), 2U);
  }
}

TEST_F(ReadWrite, AWriterWaitsForTheLongLeaseOnly) {
  LockGuard patient{ReadWriteLock{client, "name", {.lease = 60s, .watchdog = false}}.read()};
  Holding brief{"read", {server.url()}, 500ms};
  ASSERT_TRUE(brief.holds());
  brief.kill();
  EXPECT_GT(time_to_live(server, "name"), 30s);

  Contender writer{theirs.write()};
  ASSERT_TRUE(eventually([&] { return holders() == 1; }));
  EXPECT_FALSE(writer.finishes(200ms));
  EXPECT_EQ(patient.release(), Release::released);
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, AShortReaderDoesNotInheritALongLease) {
  LockGuard patient{ReadWriteLock{client, "name", {.lease = 60s}}.read()};
  Holding brief{"read", {server.url()}, 500ms};
  ASSERT_TRUE(brief.holds());
  brief.kill();
  patient.release();
  EXPECT_TRUE(theirs.write().try_acquire(default_timeout));
}

TEST_F(ReadWrite, RenewalCoversOnlyTheLiveReader) {
  Holding dead{"read", {server.url()}, 800ms};
  Holding live{"read", {server.url()}, 800ms};
  ASSERT_TRUE(dead.holds() && live.holds());
  dead.kill();
  Contender writer{ours.write()};
  EXPECT_FALSE(writer.finishes(5 * 800ms));
  EXPECT_EQ(holders(), 1U);
  EXPECT_EQ(live.release(), Release::released);
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, AReaderThatOutstayedItsLeaseLeavesTheWriterAlone) {
  Holding reader{"read", {server.url()}, 500ms};
  ASSERT_TRUE(reader.holds());
  reader.pause();
  LockGuard writing{ours.write(), default_timeout};
  reader.resume();
  EXPECT_EQ(reader.release(), Release::lost);
  EXPECT_FALSE(theirs.read().try_acquire());
  EXPECT_EQ(writing.release(), Release::released);
}

TEST_F(ReadWrite, ReadersEnterAfterAKilledWriter) {
  Holding writer{"write", {server.url()}, 800ms};
  ASSERT_TRUE(writer.holds());
  const Crowd readers{ours.read(), 5};
  writer.kill();
  EXPECT_TRUE(readers.reaches(5));
}

TEST_F(ReadWrite, AWaitingWriterBarsNewReaders) {
  LockGuard reading{ours.read()};
  Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_FALSE(ours.read().try_acquire());
  EXPECT_FALSE(theirs.read().try_acquire(20ms));
  reading.release();
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, AWriterThatGivesUpLetsTheReadersBehindItIn) {
  const LockGuard reading{ours.read()};
  Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  const Crowd readers{ours.read(), 3};
  ASSERT_TRUE(has_waiters(rival, "name", 4));
  writer.cancel();
  EXPECT_TRUE(readers.reaches(3));
}

TEST_F(ReadWrite, AKilledWaitingWriterStopsBarringReaders) {
  const LockGuard reading{ours.read()};
  Holding writer{"write", {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  writer.kill();
  EXPECT_TRUE(theirs.read().try_acquire(default_timeout));
}

TEST_F(ReadWrite, ARunOfReadersEntersTogetherAndNoFurther) {
  LockGuard writing{ours.write()};
  Crowd early{theirs.read(), 4};
  ASSERT_TRUE(has_waiters(rival, "name", 4));
  Contender writer{ReadWriteLock{Client{server.url()}, "name"}};
  ASSERT_TRUE(has_waiters(rival, "name", 5));
  const Crowd late{theirs.read(), 2};
  ASSERT_TRUE(has_waiters(rival, "name", 7));

  writing.release();
  EXPECT_EQ(holders(), 4U);
  ASSERT_TRUE(early.reaches(4));
  EXPECT_TRUE(writer.waiting());
  early.release();
  writing = writer.get();
  EXPECT_EQ(late.holding(), 0U);
  writing.release();
  EXPECT_TRUE(late.reaches(2));
}

TEST_F(ReadWrite, ThousandsOfWaitingReadersAllEnter) {
  LockGuard writing{ours.write()};
  Crowd readers{theirs.read(), 2000};
  ASSERT_TRUE(has_waiters(rival, "name", 2000));
  writing.release();
  ASSERT_TRUE(readers.reaches(2000));
  readers.release();
  EXPECT_TRUE(ours.write().try_acquire(default_timeout));
}

const ChildProgram many_writers{"many_writers", [](const Arguments& arguments) {
                                  const ReadWriteLock lock{Client{arguments.at(0)}, "name", {.fair = true}};
                                  const Crowd writers{lock, 2000};
                                  hear_parent();
                                  return 0;
                                }};

TEST_F(ReadWrite, ThousandsOfKilledWaitersCostOneWaitersLeaseInAll) {
  LockGuard writing{ours.write()};
  Child child{many_writers, {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 2000));
  Contender reader{theirs.read()};
  ASSERT_TRUE(has_waiters(rival, "name", 2001));
  child.kill();
  writing.release();
  EXPECT_TRUE(reader.get().held());
}

// Every thread goes on until all have had their share, so one that starves hangs the rest.
TEST_F(ReadWrite, NeitherSideStarvesOrOverlapsUnderLoad) {
  proxy.stop_recording();
  constexpr int threads = 10;
  constexpr int writer_weight = 1000;
  std::atomic<int> inside{0};
  std::atomic<int> served{0};
  const auto work = [&](const std::stop_token& stop, const Lockable& side, int weight) {
    for (int round = 1; !stop.stop_requested(); ++round) {
      const LockGuard guard{side};
      const int others = inside.fetch_add(weight);
      EXPECT_LT(others, weight == writer_weight ? 1 : writer_weight);
      std::this_thread::sleep_for(300us);
      inside -= weight;
      if (round == 30) ++served;
    }
  };
  std::vector<std::jthread> workers;
  for (int i = 0; i < threads; ++i) {
    const ReadWriteLock& lock = i % 2 == 0 ? ours : theirs;
    workers.emplace_back(work, i < 4 ? lock.write() : lock.read(), i < 4 ? writer_weight : 1);
  }
  EXPECT_TRUE(eventually([&] { return served == threads; }, 60s));
}

TEST_F(ReadWrite, ADowngradeLetsReadersInButNoWriter) {
  const ReadWriteLock brief{client, "name", {.lease = 800ms}};
  LockGuard writing{brief.write()};
  Crowd readers{theirs.read(), 2};
  ASSERT_TRUE(has_waiters(rival, "name", 2));
  Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 3));

  LockGuard reading = brief.downgrade(std::move(writing));
  EXPECT_TRUE(readers.reaches(2));
  readers.release();
  EXPECT_FALSE(writer.finishes(3 * 800ms));
  EXPECT_EQ(reading.release(), Release::released);
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, ALostWriteHoldCannotBeDowngraded) {
  LockGuard writing{ours.write()};
  rival.force_unlock("name");
  EXPECT_FAILS(ours.downgrade(std::move(writing)), Errc::lost);
  EXPECT_FAILS(ours.downgrade(LockGuard{}), Errc::lost);
  EXPECT_TRUE(theirs.write().try_acquire());
}

TEST_F(ReadWrite, AHoldPastItsLimitIsLostToBothThoughRedisStillHasIt) {
  const ReadWriteLock brief{client, "name", {.max_hold = 20ms}};
  LockGuard writing{brief.write()};
  ASSERT_TRUE(fires(writing.lost()));
  EXPECT_FAILS(ours.downgrade(std::move(writing)), Errc::lost);
  writing = {};

  const LockGuard reading{brief.read()};
  ASSERT_TRUE(fires(reading.lost()));
  EXPECT_FAILS(ours.try_upgrade(reading), Errc::lost);
}

TEST_F(ReadWrite, AGuardOfAnotherLockIsRefused) {
  const ReadWriteLock other{client, "other"};
  EXPECT_FAILS(ours.downgrade(LockGuard{other.write()}), Errc::invalid_argument);
  EXPECT_FAILS(ours.try_upgrade(LockGuard{other.read()}), Errc::invalid_argument);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(ReadWrite, AnUpgradeGoesAheadOfAWaitingWriter) {
  LockGuard reading{ours.read()};
  LockGuard other{theirs.read()};
  Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_FALSE(ours.try_upgrade(reading));

  auto upgrade = upgrading(ours, reading);
  ASSERT_TRUE(has_waiters(rival, "name", 2));
  other.release();
  std::optional<LockGuard> writing = upgrade.get();
  ASSERT_TRUE(writing);
  EXPECT_EQ(writing->release(), Release::released);
  EXPECT_FALSE(writer.finishes(100ms));
  EXPECT_EQ(reading.release(), Release::released);
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, AnUpgradedHoldExcludesReadersOnItsOwn) {
  LockGuard reading{ours.read()};
  const std::optional<LockGuard> writing = ours.try_upgrade(reading);
  ASSERT_TRUE(writing);
  EXPECT_FALSE(theirs.read().try_acquire());
  reading.release();
  EXPECT_FALSE(theirs.read().try_acquire());
}

TEST_F(ReadWrite, ASecondUpgradeFailsAtOnce) {
  const LockGuard first{ours.read()};
  LockGuard second{theirs.read()};
  LockGuard third{ours.read()};
  auto upgrade = upgrading(ours, first);
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_FAILS(theirs.try_upgrade(second, 60s), Errc::deadlock, "name");
  EXPECT_FAILS(ours.try_upgrade(third, 60s), Errc::deadlock, "name");
  EXPECT_EQ(second.release(), Release::released);
  EXPECT_EQ(third.release(), Release::released);
  EXPECT_TRUE(upgrade.get());
}

TEST_F(ReadWrite, AnOwnersConcurrentCallsShareOneHoldOnEachSide) {
  const ReadWriteLock lock{client, "name", {.reentrant = true}};
  const Owner owner = Owner::unique();
  LockGuard other{theirs.read()};
  proxy.hold();
  std::array reads{start_acquire(lock.read().owned_by(owner), forever),
                   start_acquire(lock.read().owned_by(owner), forever)};
  proxy.pass();
  const std::array reading{reads[0].get(), reads[1].get()};
  EXPECT_EQ(reading[0].guard.fencing_token(), reading[1].guard.fencing_token());

  std::array writes{start_acquire(lock.write().owned_by(owner), forever),
                    start_acquire(lock.write().owned_by(owner), forever)};
  ASSERT_TRUE(has_waiters(rival, "name", 2));
  other.release();
  const std::array writing{writes[0].get(), writes[1].get()};
  EXPECT_TRUE(writing[0].guard.held() && writing[1].guard.held());
}

TEST_F(ReadWrite, AnUpgradeThatTimedOutLeavesTheWayClear) {
  LockGuard first{ours.read()};
  const LockGuard second{theirs.read()};
  EXPECT_FALSE(ours.try_upgrade(first, 50ms));
  EXPECT_TRUE(has_waiters(rival, "name", 0));
  EXPECT_EQ(first.release(), Release::released);
  EXPECT_TRUE(theirs.try_upgrade(second, default_timeout));
}

const ChildProgram upgrader{"upgrader", [](const Arguments& arguments) {
                              const ReadWriteLock lock{Client{arguments.at(0)}, "name", {.lease = 1s}};
                              const LockGuard reading{lock.read()};
                              return lock.try_upgrade(reading, forever) ? 0 : 1;
                            }};

TEST_F(ReadWrite, AKilledUpgraderStopsRefusingTheNext) {
  const LockGuard reading{ours.read()};
  Child child{upgrader, {server.url()}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_FAILS(ours.try_upgrade(reading), Errc::deadlock, "name");
  child.kill();
  EXPECT_TRUE(eventually([&] {
    std::error_code error;
    return ours.try_upgrade(reading, error).has_value();
  }));
}

TEST_F(ReadWrite, AnUpgradeOutwaitsAKilledReader) {
  const LockGuard reading{ours.read()};
  Holding other{"read", {server.url()}, 500ms};
  ASSERT_TRUE(other.holds());
  other.kill();
  EXPECT_TRUE(ours.try_upgrade(reading, default_timeout));
}

TEST_F(ReadWrite, ALostReadHoldCannotBeUpgraded) {
  const LockGuard reading{ours.read()};
  rival.force_unlock("name");
  EXPECT_FAILS(ours.try_upgrade(reading), Errc::lost);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(ReadWrite, AThreadCannotWaitForItsOwnOtherSide) {
  {
    const LockGuard reading{ours.read()};
    EXPECT_FAILS(LockGuard{ours.write()}, Errc::deadlock, "name");
  }
  const LockGuard writing{ours.write()};
  EXPECT_FAILS(LockGuard{ours.read()}, Errc::deadlock, "name");
}

TEST_F(ReadWrite, ASecondReadDoesNotQueueBehindAWriterThatWaitsForTheFirst) {
  const LockGuard reading{ours.read()};
  const Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_TRUE(LockGuard{ours.read()}.held());
  EXPECT_TRUE(writer.waiting());
}

TEST_F(ReadWrite, AReentrantOwnerMovesBetweenTheSides) {
  const ReadWriteLock lock{client, "name", {.reentrant = true}};
  LockGuard reading{lock.read()};
  Contender writer{theirs.write()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  {
    const LockGuard again{lock.read()};
    const LockGuard writing{lock.write()};
    const LockGuard within{lock.read()};
    EXPECT_EQ(lock.read().hold_count(), 3U);
  }
  EXPECT_FALSE(writer.finishes(100ms));
  reading.release();
  EXPECT_TRUE(writer.get().held());
}

TEST_F(ReadWrite, TokensRiseOverBothSides) {
  const std::uint64_t read = LockGuard{ours.read()}.fencing_token();
  const std::uint64_t written = LockGuard{theirs.write()}.fencing_token();
  EXPECT_GT(written, read);
  EXPECT_GT(LockGuard{ours.read()}.fencing_token(), written);
}

}  // namespace
}  // namespace redislock::testing
