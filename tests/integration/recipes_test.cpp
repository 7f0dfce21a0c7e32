#include <gmock/gmock.h>

#include <atomic>
#include <functional>
#include <future>
#include <latch>
#include <optional>
#include <redislock/redislock.hpp>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "lease/member.hpp"
#include "support/child.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using Text = std::function<std::string()>;

const Text never_loads = [] {
  ADD_FAILURE() << "the work ran";
  return "";
};

std::string until_killed() {
  tell_parent("working");
  hear_parent();
  return "";
}

std::string explain(Refusal refusal) { return refusal == Refusal::busy ? "busy" : "unavailable"; }

std::optional<std::string> miss() { return std::nullopt; }

const ChildProgram worker{
    "recipe_worker", [](const Arguments& arguments) {
      const Client client{arguments.at(0)};
      const std::string& recipe = arguments.at(1);
      const LockOptions options{.lease = 1s, .label = "child"};
      if (recipe == "with_lock") {
        with_lock(RedisLock{client, "name", options}, 0s, until_killed, explain);
      } else if (recipe == "load_once") {
        static_cast<void>(load_once(client, "name", miss, until_killed, forever, options));
      } else {
        LeaderElection{client, "name", options}.campaign([](const std::stop_token&) { until_killed(); });
      }
      return 0;
    }};

class WithLock : public ProxiedServer {
 protected:
  RedisLock lock{client, "name"};
};

TEST_F(WithLock, RunsTheWorkUnderTheLockAndReturnsItsResult) {
  const auto work = [&](const LockGuard& guard) {
    return std::string{guard.held() && exists(server, "name") ? "locked" : "unlocked"};
  };
  EXPECT_EQ(with_lock(lock, 0s, work, explain), "locked");
  EXPECT_FALSE(exists(server, "name"));
}

/// Loses each hold between its grant and its delivery.
struct Fickle final : redislock::detail::Lock {
  explicit Fickle(const Lockable& lock) : real{redislock::detail::Access::lock(lock)} {}

  void acquire(redislock::detail::Attempt attempt, Completion<redislock::detail::HoldPtr> done) override {
    real->acquire(std::move(attempt),
                  [done = std::move(done)](Result<redislock::detail::HoldPtr> hold) mutable {
                    if (hold) std::static_pointer_cast<lease::Member>(*hold)->abandon();
                    done(std::move(hold));
                  });
  }
  std::size_t depth(Owner owner) const override { return real->depth(owner); }
  redislock::detail::Dispatcher& dispatcher() override { return real->dispatcher(); }

  redislock::detail::LockPtr real;
};

TEST_F(WithLock, AHoldThatEndsBeforeTheWorkRunsNeitherFunction) {
  const auto fickle = redislock::detail::Access::make<Lockable>(std::make_shared<Fickle>(lock), nullptr);
  const auto no_fallback = [](Refusal) { return never_loads(); };
  EXPECT_FAILS(with_lock(fickle, default_timeout, never_loads, no_fallback), Errc::lost, "name");
  std::error_code error;
  with_lock(fickle, default_timeout, never_loads, no_fallback, error);
  EXPECT_EQ(error, Errc::lost);
}

TEST_F(WithLock, FallbackIsToldBusyUntilAKilledHoldersLeaseEnds) {
  Child child{worker, {server.url(), "with_lock"}};
  ASSERT_EQ(child.read_line(), "working");
  EXPECT_EQ(with_lock(lock, 0s, never_loads, explain), "busy");
  child.kill();
  EXPECT_LE(time_left_to_child(server), 1s);
  EXPECT_EQ(with_lock(lock, default_timeout, Text{[] { return "ran"; }}, explain), "ran");
}

TEST_F(WithLock, FallbackIsToldOfAnOutageThatBeginsDuringTheWait) {
  const LockGuard holder{RedisLock{rival, "name"}};
  const Client impatient{proxy.url(), {.outage_timeout = 1s}};
  auto result = std::async(std::launch::async, [&] {
    return with_lock(RedisLock{impatient, "name"}, forever, never_loads, explain);
  });
  EXPECT_TRUE(has_waiters(rival, "name", 1));
  proxy.refuse();
  proxy.cut();
  EXPECT_EQ(result.get(), "unavailable");
}

TEST_F(WithLock, MissingReplicaIsAnOutage) {
  const Client careful{server.url(), {.command_timeout = 1s, .replica_acks = 1}};
  EXPECT_EQ(with_lock(RedisLock{careful, "name"}, 0s, never_loads, explain), "unavailable");
}

TEST_F(WithLock, ErrorsOfTheWorkNeverReachTheFallback) {
  for (const Errc code : {Errc::timeout, Errc::unavailable}) {
    const auto work = [&] { throw Error{code, "of the work"}; };
    const auto fallback = [](Refusal) { ADD_FAILURE() << "the fallback ran"; };
    std::error_code error;
    EXPECT_FAILS(with_lock(lock, 0s, work, fallback), code, "of the work");
    EXPECT_FAILS(with_lock(lock, 0s, work, fallback, error), code, "of the work");
    EXPECT_FALSE(exists(server, "name"));
  }
}

TEST_F(WithLock, OtherFailuresRunNeitherFunction) {
  server.command({"RPUSH", "name", "item"});
  EXPECT_FAILS(with_lock(lock, 0s, never_loads, explain), Errc::wrong_type, "name");
  std::error_code error;
  EXPECT_EQ(with_lock(lock, 0s, never_loads, explain, error), "");
  EXPECT_EQ(error, Errc::wrong_type);

  std::stop_source stop;
  stop.request_stop();
  EXPECT_FAILS(with_lock(lock, 1s, never_loads, explain, stop.get_token()), Errc::cancelled);
}

using LoadOnce = ProxiedServer;

TEST_F(LoadOnce, HitTouchesNoLock) {
  std::error_code error = Errc::lost;
  const auto hit = [] { return std::optional<std::string>{"cached"}; };
  EXPECT_EQ(load_once(client, "name", hit, never_loads), "cached");
  EXPECT_EQ(load_once(client, "name", hit, never_loads, 0s, error), "cached");
  EXPECT_FALSE(error);
  EXPECT_EQ(proxy.total_connections(), 0U);
}

TEST_F(LoadOnce, ThousandConcurrentMissesCauseOneLoad) {
  constexpr int callers = 1000;
  std::latch all_missed{callers};
  std::atomic<int> cache{0};
  std::atomic<int> loads{0};
  std::atomic<int> right_answers{0};
  {
    std::vector<std::jthread> threads;
    for (int index = 0; index < callers; ++index) {
      threads.emplace_back([&, index] {
        bool first_look = true;
        const auto find = [&]() -> std::optional<int> {
          if (const int value = cache) return value;
          if (std::exchange(first_look, false)) all_missed.count_down();
          return std::nullopt;
        };
        const auto load = [&] {
          all_missed.wait();
          ++loads;
          return cache = 42;
        };
        if (load_once(index % 2 == 0 ? client : rival, "name", find, load) == 42) ++right_answers;
      });
    }
  }
  EXPECT_EQ(loads, 1);
  EXPECT_EQ(right_answers, callers);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(LoadOnce, NextCallerLoadsAfterAnExceptionOrACrash) {
  std::error_code error;
  const Text failing = []() -> std::string { throw Error{Errc::timeout, "of the load"}; };
  EXPECT_FAILS(load_once(client, "name", miss, failing, 0s, error), Errc::timeout, "of the load");

  Child child{worker, {server.url(), "load_once"}};
  ASSERT_EQ(child.read_line(), "working");
  EXPECT_FAILS(load_once(client, "name", miss, never_loads, 20ms), Errc::timeout, "name");
  child.kill();
  EXPECT_LE(time_left_to_child(server), 1s);
  EXPECT_EQ(load_once(client, "name", miss, Text{[] { return "loaded"; }}, default_timeout), "loaded");
}

TEST_F(LoadOnce, AValueThatCameDuringAWaitThatRanOutIsReturned) {
  const LockGuard ahead{RedisLock{rival, "name"}};
  int finds = 0;
  const auto late_hit = [&] { return ++finds == 1 ? miss() : "stored"; };
  EXPECT_EQ(load_once(client, "name", late_hit, never_loads, 20ms), "stored");
}

TEST_F(LoadOnce, AHoldThatEndsDuringTheSecondFindLoadsNothing) {
  int finds = 0;
  const auto slow_miss = [&] {
    if (++finds % 2 == 0) std::this_thread::sleep_for(30ms);
    return miss();
  };
  EXPECT_FAILS(load_once(client, "name", slow_miss, never_loads, forever, {.max_hold = 20ms}), Errc::lost);
  std::error_code error;
  EXPECT_FALSE(load_once(client, "name", slow_miss, never_loads, forever, {.max_hold = 20ms}, {}, error));
  EXPECT_EQ(error, Errc::lost);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(LoadOnce, OutageIsAnErrorAndLoadsNothing) {
  server.kill();
  std::error_code error;
  EXPECT_EQ(load_once(rival, "name", miss, never_loads, 0s, error), std::nullopt);
  EXPECT_EQ(error, Errc::unavailable);
}

using Lead = std::function<void(std::stop_token)>;

/// Campaigns on a thread of its own, and leads until its token fires and it is allowed to step down.
class Candidate {
 public:
  Candidate(const Client& client, std::string label, Duration lease = 30s)
      : election{client, "name", {.lease = lease, .label = std::move(label)}} {
    std::packaged_task<Term(std::stop_token)> campaign{[this](std::stop_token stop) {
      return election.campaign(Lead{[this](const std::stop_token& deposed) { lead(deposed); }}, forever,
                               std::move(stop));
    }};
    term = campaign.get_future();
    thread = std::jthread{std::move(campaign)};
  }
  ~Candidate() { lingering = false; }

  [[nodiscard]] bool is_elected() const {
    return eventually([&] { return elected.load(); });
  }

  LeaderElection election;
  std::atomic<bool> elected{false};
  std::atomic<bool> told_to_stop{false};
  std::atomic<bool> lingering{false};
  std::future<Term> term;
  std::jthread thread;

 private:
  void lead(const std::stop_token& deposed) {
    elected = true;
    told_to_stop = fires(deposed, 100s);
    while (lingering) std::this_thread::sleep_for(1ms);
  }
};

using Election = ProxiedServer;

TEST_F(Election, ResignationHandsOverInOrderOfArrivalOnceTheWorkHasStopped) {
  const LeaderElection observer{rival, "name"};
  EXPECT_FALSE(observer.leader());
  Candidate first{client, "first"};
  ASSERT_TRUE(first.is_elected());
  Candidate second{client, "second"};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  Candidate third{rival, "third"};
  ASSERT_TRUE(has_waiters(rival, "name", 2));

  first.lingering = true;
  first.election.resign();
  ASSERT_TRUE(eventually([&] { return first.told_to_stop.load(); }));
  EXPECT_EQ(observer.leader().value().label, "first");
  EXPECT_TRUE(first.election.is_leader());
  EXPECT_FALSE(second.election.is_leader());

  first.lingering = false;
  EXPECT_EQ(first.term.get(), Term::served);
  EXPECT_FALSE(first.election.is_leader());
  EXPECT_EQ(observer.leader().value().label, "second");  // by the release itself
  ASSERT_TRUE(second.is_elected());

  second.thread.request_stop();
  EXPECT_EQ(second.term.get(), Term::served);
  EXPECT_TRUE(third.is_elected());
}

TEST_F(Election, WaitingCandidateWithdrawsAndCanStandAgain) {
  Candidate leader{rival, "leader"};
  ASSERT_TRUE(leader.is_elected());
  Candidate waiting{client, "waiting"};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  waiting.election.resign();
  EXPECT_EQ(waiting.term.get(), Term::not_elected);
  EXPECT_TRUE(has_waiters(rival, "name", 0));
  EXPECT_EQ(waiting.election.campaign(Lead{[](auto) { ADD_FAILURE(); }}, 20ms), Term::not_elected);
  EXPECT_FALSE(waiting.elected);

  leader.election.resign();
  const auto work = [](const std::stop_token& deposed, const LockGuard& guard) {
    EXPECT_FALSE(deposed.stop_requested());
    EXPECT_GT(guard.fencing_token(), 0U);
  };
  EXPECT_EQ(waiting.election.campaign(work), Term::served);
}

TEST_F(Election, WorksInRedissonsDialect) {
  const Client shared{server.url(), {.dialect = Dialect::redisson}};
  Candidate first{shared, "first"};
  ASSERT_TRUE(first.is_elected());
  Candidate second{shared, "second"};
  EXPECT_EQ(second.election.leader().value().label, "first");
  first.election.resign();
  ASSERT_TRUE(second.is_elected());
  EXPECT_EQ(first.election.leader().value().label, "second");
}

TEST_F(Election, CrashedLeaderIsReplaced) {
  Child child{worker, {server.url(), "election"}};
  ASSERT_EQ(child.read_line(), "working");
  Candidate successor{client, "successor"};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  const Holder leader = successor.election.leader().value();
  EXPECT_EQ(leader.label, "child");
  EXPECT_EQ(leader.pid, child.pid());

  child.kill();
  EXPECT_LE(time_left_to_child(server), 1s);
  EXPECT_TRUE(successor.is_elected());
}

TEST_F(Election, CutOffLeaderStopsBeforeItsSuccessorStarts) {
  Candidate isolated{client, "isolated", 1s};
  ASSERT_TRUE(isolated.is_elected());
  proxy.drop();
  const Lead work = [&](const std::stop_token&) { EXPECT_FALSE(isolated.election.is_leader()); };
  EXPECT_EQ(LeaderElection(rival, "name").campaign(work, default_timeout), Term::served);
  EXPECT_EQ(isolated.term.get(), Term::lost);
  EXPECT_TRUE(isolated.told_to_stop);
  proxy.pass();
}

TEST_F(Election, FailuresStepDownOrAreReported) {
  const LeaderElection election{client, "name"};
  std::error_code error;
  const Lead failing = [](auto) { throw Error{Errc::cancelled, "of the work"}; };
  EXPECT_FAILS(election.campaign(failing, 0s, {}, error), Errc::cancelled, "of the work");
  EXPECT_FALSE(election.leader());

  server.kill();
  EXPECT_EQ(election.campaign(failing, 0s, {}, error), Term::not_elected);
  EXPECT_EQ(error, Errc::unavailable);
  EXPECT_FAILS(LeaderElection(client, "name", {.reentrant = true}), Errc::invalid_argument, "reentrant");
}

/// Uses every recipe, and checks that what they left in Redis outlasts `disturb`.
void check_recipes(const std::string& url, const std::function<void()>& disturb) {
  const Client client{url};
  const Client rival{url};
  int runs = 0;
  const std::function<void()> job = [&] { ++runs; };
  const Text nested = [&] { return with_lock(RedisLock{rival, "other"}, 0s, never_loads, explain); };
  EXPECT_EQ(run_once(client, "job", 1h, job), Once::ran);
  EXPECT_EQ(with_lock(RedisLock{client, "other"}, 0s, nested, explain), "busy");
  EXPECT_EQ(load_once(client, "other", miss, nested), "busy");

  Candidate first{client, "first"};
  ASSERT_TRUE(first.is_elected());
  disturb();
  EXPECT_EQ(run_once(rival, "job", 1h, job, 30s), Once::duplicate);
  EXPECT_EQ(runs, 1);

  Candidate second{rival, "second"};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  EXPECT_EQ(second.election.leader().value().label, "first");
  first.election.resign();
  EXPECT_EQ(first.term.get(), Term::served);
  EXPECT_TRUE(second.is_elected());
}

TEST(Recipes, OutlastASentinelFailover) {
  Sentinel sentinel;
  check_recipes(sentinel.url(), [&] {
    Server& old = sentinel.primary();
    old.kill();
    sentinel.await_successor(old);
  });
}

TEST(Recipes, OutlastAClusterSlotMigration) {
  Cluster cluster;
  check_recipes(cluster.url(), [&] {
    for (const char* key : {"job", "name"}) cluster.finish_migration(cluster.begin_migration(key));
  });
}

}  // namespace
}  // namespace redislock::testing
