// RedisLock on one healthy server.
#include <gmock/gmock.h>

#include <latch>
#include <redislock/redislock.hpp>
#include <set>

#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

template <class T>
concept Locks = requires(T&& lock) {
  std::forward<T>(lock).lock();
};

template <class T>
concept Tries = requires(T&& lock) {
  std::forward<T>(lock).try_lock_for(1s);
};

template <class T>
concept Shares = requires(T&& lock) {
  std::forward<T>(lock).lock_shared();
};

template <class... Kinds>
constexpr bool need_a_name = (... && (Locks<Kinds&> && Tries<Kinds&> && !Locks<Kinds> && !Tries<Kinds>));

static_assert(Shares<ReadWriteLock&> && !Shares<ReadWriteLock>);
static_assert(need_a_name<RedisLock, ReadWriteLock, Semaphore, MultiLock, RedLock,
                          decltype(std::declval<ReadWriteLock>().read()),
                          decltype(std::declval<Semaphore>().permits(2)),
                          decltype(std::declval<RedisLock>().owned_by({}))>);

using Lock = ProxiedServer;

TEST_F(Lock, IsOneSetCommandWithAUuid) {
  const RedisLock lock{client, "order:42"};
  std::set<std::string> tokens;
  for (int round = 0; round < 3; ++round) {
    const LockGuard guard{lock};
    const std::string token = server.command({"GET", "order:42"}).text;
    EXPECT_THAT(token.substr(0, 36), MatchesRegex("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
    EXPECT_THAT(proxy.commands(),
                ::testing::Contains(Command{"SET", "order:42", token, "NX", "PX", "30000"}));
    EXPECT_THAT(keys(server), ElementsAre("order:42"));
    tokens.insert(token.substr(0, 36));
  }
  EXPECT_EQ(tokens.size(), 3U);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Lock, ExcludesAHandWrittenLockBothWays) {
  const RedisLock lock{client, "name"};
  const Command recipe{"SET", "name", "mine", "NX", "PX", "60000"};
  {
    const LockGuard guard{lock};
    EXPECT_EQ(server.command(recipe).type, Reply::Type::nil);
  }
  ASSERT_EQ(server.command(recipe).text, "OK");
  EXPECT_FALSE(lock.try_acquire(20ms));
  EXPECT_EQ(server.command({"GET", "name"}).text, "mine");

  Contender waiter{lock};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  server.command({"DEL", "name"});
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Lock, NamesAreAnyBytes) {
  const std::vector<std::string> names{
      "x",      "X",       "{x}", "x ",  "x\n", "a\r\n$3\r\nDEL\r\n",  std::string{"x\0y", 3}, "\xff\xfe",
      "%s{}%n", "'\"]]--", "*",   "a{b", "a}b", std::string(4096, 'n')};
  std::vector<LockGuard> guards;
  for (const std::string& name : names) guards.emplace_back(RedisLock{rival, name}, 0s);

  for (std::size_t i = 0; i < names.size(); ++i) {
    SCOPED_TRACE(i);
    EXPECT_TRUE(exists(server, names[i]));
    Contender waiter{RedisLock{client, names[i]}};
    ASSERT_TRUE(has_waiters(rival, names[i], 1));
    EXPECT_EQ(guards[i].release(), Release::released);
    EXPECT_EQ(waiter.get().release(), Release::released);
  }
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Lock, NoNameReachesAHelperKey) {
  LockGuard counter{RedisLock{client, "redislock:fence"}};
  const LockGuard queue{RedisLock{client, "redislock:queue:redislock:fence"}};
  EXPECT_GT(counter.fencing_token(), 0U);
  Contender waiter{RedisLock{rival, "redislock:fence"}};
  ASSERT_TRUE(has_waiters(rival, "redislock:fence", 1));
  EXPECT_EQ(counter.release(), Release::released);
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Lock, RefusesBadArgumentsBeforeAnyIo) {
  EXPECT_FAILS(RedisLock(client, ""), Errc::invalid_argument, "empty");
  EXPECT_FAILS(RedisLock(client, std::string(4097, 'n')), Errc::invalid_argument, "4096");
  for (const Duration lease :
       {Duration{0s}, Duration{-1s}, Duration{500us}, Duration{std::chrono::hours::min()}}) {
    EXPECT_FAILS(RedisLock(client, "name", {.lease = lease}), Errc::invalid_argument, "lease");
  }
  EXPECT_FAILS(RedisLock(client, "name", {.max_hold = -1s}), Errc::invalid_argument, "max_hold");
  EXPECT_FAILS(RedisLock(client, "name", {.label = "two\nlines"}), Errc::invalid_argument, "label");
  EXPECT_FAILS(RedisLock(client, "name", {.label = std::string(257, 'l')}), Errc::invalid_argument, "label");

  std::error_code error;
  EXPECT_FALSE(make<RedisLock>(error, client, ""));
  EXPECT_EQ(error, Errc::invalid_argument);
  EXPECT_TRUE(make<RedisLock>(error, client, "name"));
  EXPECT_FALSE(error);
  EXPECT_EQ(proxy.total_connections(), 0U);
}

TEST_F(Lock, HugeDurationsSaturate) {
  constexpr auto huge = std::chrono::hours::max();
  constexpr auto decades = 24h * 365 * 50;
  const RedisLock lock{client, "name", {.lease = huge, .max_hold = huge}};
  LockGuard holder{RedisLock{rival, "name"}};
  EXPECT_FALSE(lock.try_acquire(std::chrono::hours::min()));

  Contender waiter{lock, huge};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  holder.release();
  LockGuard granted = waiter.get();
  granted.extend(huge);
  EXPECT_GT(granted.remaining(), decades);
  EXPECT_GT(time_to_live(server, "name"), decades);
  EXPECT_EQ(granted.release(), Release::released);

  const std::unique_lock direct{lock, std::chrono::system_clock::time_point::max()};
  EXPECT_TRUE(direct.owns_lock());
  EXPECT_GT(time_to_live(server, "name"), decades);
}

TEST_F(Lock, LeavesAKeyOfAForeignTypeUntouched) {
  server.pipeline({{"RPUSH", "list", "a"}, {"SADD", "set", "a"}, {"XADD", "stream", "*", "a", "b"}});
  for (const std::string name : {"list", "set", "stream"}) {
    const std::string before = server.command({"DUMP", name}).text;
    for (const LockOptions& options : {LockOptions{}, {.reentrant = true}, {.fair = true}}) {
      EXPECT_FAILS(RedisLock(client, name, options).try_acquire(), Errc::wrong_type, name);
      EXPECT_FAILS(LockGuard(RedisLock(client, name, options), 5s), Errc::wrong_type, name);
    }
    EXPECT_EQ(server.command({"DUMP", name}).text, before);
    EXPECT_EQ(time_to_live(server, name), -1ms);
  }
  EXPECT_THAT(keys(server), ElementsAre("list", "set", "stream"));
}

TEST_F(Lock, ReportsBusyInTheFormThatWasAskedFor) {
  const RedisLock lock{client, "order:42"};
  const LockGuard holder{RedisLock{rival, "order:42"}};
  EXPECT_FAILS(LockGuard(lock, 10ms), Errc::timeout, "order:42", std::to_string(proxy.port()));

  std::error_code error;
  EXPECT_FALSE(LockGuard(lock, 10ms, error).held());
  EXPECT_EQ(error, Errc::timeout);
  EXPECT_FALSE(lock.try_acquire(10ms, error));
  EXPECT_FALSE(error);
  EXPECT_FALSE(lock.try_lock());
  EXPECT_FALSE(lock.try_lock_for(10ms));
  EXPECT_FALSE(lock.try_lock_until(std::chrono::steady_clock::now() + 10ms));
}

TEST_F(Lock, WorksWithTheStandardWrappers) {
  const RedisLock first{client, "first"};
  const RedisLock second{client, "second"};
  {
    const std::scoped_lock both{first, second};
    EXPECT_THAT(keys(server), ElementsAre("first", "second"));
  }
  std::unique_lock deferred{first, std::defer_lock};
  EXPECT_THAT(keys(server), IsEmpty());
  EXPECT_TRUE(deferred.try_lock_for(5s));
  EXPECT_THAT(keys(server), ElementsAre("first"));
  deferred.unlock();
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Lock, KnowsWhichThreadHoldsIt) {
  const RedisLock lock{client, "name"};
  EXPECT_FALSE(lock.held_by_this_thread());
  lock.lock();
  EXPECT_EQ(lock.hold_count(), 1U);
  EXPECT_TRUE(RedisLock(client, "name").held_by_this_thread());
  std::jthread{[&] {
    EXPECT_FALSE(lock.held_by_this_thread());
    EXPECT_FALSE(lock.try_lock());
    lock.unlock();
  }}.join();
  EXPECT_TRUE(exists(server, "name"));
  lock.unlock();
  EXPECT_EQ(lock.hold_count(), 0U);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Lock, WaitingForOnesOwnHoldIsADeadlock) {
  for (const LockOptions& options : {LockOptions{}, {.fair = true}}) {
    const RedisLock lock{client, "order:42", options};
    {
      const std::scoped_lock held{lock};
      EXPECT_FAILS(lock.lock(), Errc::deadlock, "order:42");
    }
    const LockGuard guard{lock};
    EXPECT_FAILS(LockGuard(RedisLock(client, "order:42")), Errc::deadlock, "order:42");
    EXPECT_FAILS(LockGuard(RedisLock(client, "order:42", {.reentrant = true})), Errc::deadlock);
    EXPECT_FALSE(lock.try_acquire(10ms));
    EXPECT_TRUE(guard.held());
  }
}

TEST_F(Lock, WaitingForAGuardThatWasMovedAwayIsNoDeadlock) {
  const RedisLock lock{client, "name"};
  LockGuard first{lock};
  const std::jthread other{[guard = std::move(first)]() mutable {
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(guard.release(), Release::released);
  }};
  EXPECT_TRUE(LockGuard{lock}.held());
}

TEST_F(Lock, ThreadsOfSeveralClientsTakeTurns) {
  constexpr int threads_per_client = 8;
  constexpr int rounds = 50;
  proxy.stop_recording();
  std::atomic<int> inside = 0;
  std::atomic<std::uint64_t> last_token = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 2 * threads_per_client; ++i) {
    threads.emplace_back([&, i] {
      const RedisLock lock{i % 2 == 0 ? client : rival, "name", {.reentrant = i % 8 < 2, .fair = i % 5 == 0}};
      for (int round = 0; round < rounds; ++round) {
        LockGuard guard{lock, 60s};
        EXPECT_EQ(++inside, 1);
        if (round % 4 == 0) {
          const std::uint64_t token = guard.fencing_token();
          EXPECT_GT(token, last_token.exchange(token));
        }
        --inside;
        EXPECT_EQ(guard.release(), Release::released);
      }
    });
  }
  threads.clear();
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Lock, OnlyOneThreadOfAClientContendsInRedis) {
  LockGuard holder{RedisLock{rival, "name"}};
  const RedisLock lock{client, "name"};
  std::latch served{20};
  for (int i = 0; i < 20; ++i) {
    lock.async_acquire(60s, [&](std::error_code error, LockGuard /*guard*/) {
      EXPECT_FALSE(error);
      served.count_down();
    });
  }
  EXPECT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_EQ(proxy.count(is_command("SET")), 1U);
  holder.release();
  served.wait();
}

TEST_F(Lock, ABusyClientDoesNotStarveAnother) {
  proxy.stop_recording();
  std::atomic<int> turns = 0;
  std::vector<std::jthread> hogs;
  for (int i = 0; i < 4; ++i) {
    hogs.emplace_back([&](const std::stop_token& stop) {
      const RedisLock lock{client, "name"};
      while (!stop.stop_requested()) {
        const LockGuard guard{lock};
        ++turns;
        std::this_thread::sleep_for(100us);
      }
    });
  }
  ASSERT_TRUE(eventually([&] { return turns > 20; }));
  for (int round = 0; round < 10; ++round) EXPECT_TRUE(RedisLock(rival, "name").try_acquire(default_timeout));
}

TEST_F(Lock, ALocalSuccessorGetsItsOwnLease) {
  LockGuard brief{RedisLock{client, "name", {.lease = 5s, .watchdog = false}}};
  Contender longer{RedisLock{client, "name", {.lease = 1h, .watchdog = false}}};
  EXPECT_FALSE(longer.finishes(50ms));
  brief.release();
  LockGuard hour = longer.get();
  EXPECT_TRUE(eventually([&] { return hour.remaining() > 50min && time_to_live(server, "name") > 50min; }));

  Contender shorter{RedisLock{client, "name", {.lease = 1s, .watchdog = false}}};
  EXPECT_FALSE(shorter.finishes(50ms));
  hour.release();
  const LockGuard second = shorter.get();
  EXPECT_LE(second.remaining(), 1s);
  EXPECT_TRUE(RedisLock(rival, "name").try_acquire(default_timeout));
}

TEST_F(Lock, KeysSitUnderThePrefixAndThoseOfANameExpire) {
  const Client one{server.url(), {.prefix = "shop:"}};
  const Client two{server.url(), {.prefix = "shop:"}};
  const LockGuard holder{RedisLock{one, "name", {.reentrant = true}}};
  EXPECT_GT(holder.fencing_token(), 0U);
  const Contender waiter{RedisLock{two, "name"}};
  ASSERT_TRUE(has_waiters(one, "name", 1));

  EXPECT_THAT(keys(server), ElementsAre("shop:name", "shop:redislock:fence", "shop:redislock:queue:name"));
  EXPECT_GT(time_to_live(server, "shop:name"), 0ms);
  EXPECT_GT(time_to_live(server, "shop:redislock:queue:name"), 0ms);
  for (const Reply& channel : server.command({"PUBSUB", "CHANNELS"}).elements) {
    EXPECT_THAT(channel.text, StartsWith("shop:"));
  }
  EXPECT_TRUE(RedisLock(client, "name").try_acquire());
}

TEST_F(Lock, NamesUsedOnceLeaveOneKeyInAll) {
  for (int i = 0; i < 300; ++i) {
    const std::string name = "order:" + std::to_string(i);
    const LockGuard guard{RedisLock{rival, name, {.reentrant = i % 2 == 0, .fair = i % 3 == 0}}};
    EXPECT_GT(guard.fencing_token(), 0U);
    EXPECT_FALSE(RedisLock(client, name).try_acquire(i % 10 == 0 ? 2ms : 0ms));
  }
  EXPECT_TRUE(eventually([&] { return keys(server).size() == 1; })) << ::testing::PrintToString(keys(server));
}

/// A fair lock that the test holds, with waiters who join one by one from several clients.
class FairLock : public OneServer {
 protected:
  void join(const Client& process) {
    waiters.emplace_back(RedisLock{process, "name", {.fair = true}});
    ASSERT_TRUE(has_waiters(rival, "name", waiters.size()));
  }

  LockGuard holder{RedisLock{rival, "name", {.fair = true}}};
  std::deque<Contender> waiters;
};

TEST_F(FairLock, ServesThreadsOfAllClientsInArrivalOrder) {
  const Client third{server.url()};
  for (const Client& process : {client, client, third, rival, client, third, third, rival, client})
    join(process);
  // Places are kept through heartbeats.
  EXPECT_FALSE(waiters.front().finishes(2500ms));

  holder.release();
  for (Contender& next : waiters) EXPECT_EQ(next.get().release(), Release::released);
}

TEST_F(FairLock, AHolderThatComesBackGoesToTheEnd) {
  join(client);
  holder.release();
  EXPECT_FALSE(RedisLock(rival, "name", {.fair = true}).try_acquire());
  EXPECT_TRUE(waiters.front().get().held());
}

TEST_F(FairLock, ANewcomerCannotOvertakeWhenTheHolderVanishes) {
  join(client);
  server.command({"DEL", "name"});
  EXPECT_FALSE(RedisLock(Client{server.url()}, "name", {.fair = true}).try_acquire());
  EXPECT_TRUE(waiters.front().get().held());
}

TEST_F(FairLock, AWaiterThatLeavesGivesUpOnlyItsOwnPlace) {
  for (int i = 0; i < 3; ++i) join(client);
  waiters[1].cancel();
  EXPECT_FAILS(waiters[1].get(), Errc::cancelled);
  EXPECT_TRUE(has_waiters(rival, "name", 2));
  holder.release();
  EXPECT_EQ(waiters[0].get().release(), Release::released);
  EXPECT_EQ(waiters[2].get().release(), Release::released);
}

}  // namespace
}  // namespace redislock::testing
