#include <gmock/gmock.h>

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <redislock/redislock.hpp>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/child.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using Plain = std::function<void()>;
using Guarded = std::function<void(const LockGuard&)>;
using Deferred = std::function<void(const LockGuard&, WorkDone)>;

const Plain nothing = [] {};
const Plain forbidden = [] { ADD_FAILURE() << "the work ran"; };

const ChildProgram runner{"run_once_runner", [](const Arguments& arguments) {
                            const Guarded work = [](const LockGuard& guard) {
                              tell_parent(std::to_string(guard.fencing_token()));
                              hear_parent();
                            };
                            const Client client{arguments.at(0)};
                            tell_parent(to_string(run_once(client, "job", 1h, work, 0s, {.lease = 1s})));
                            return 0;
                          }};

const ChildProgram consumer{"run_once_consumer", [](const Arguments& arguments) {
                              const Client client{arguments.at(0)};
                              tell_parent("ready");
                              hear_parent();
                              std::vector<std::jthread> threads;
                              for (int thread = 0; thread < 4; ++thread) {
                                threads.emplace_back([&, wait = thread % 2 == 0 ? forever : Duration{}] {
                                  for (int job = 0; job < 100; ++job) {
                                    const std::string key = "job:" + std::to_string(job);
                                    run_once(client, key, 1h, Plain{[&] { tell_parent(key); }}, wait);
                                  }
                                });
                              }
                              threads.clear();
                              tell_parent("end");
                              return 0;
                            }};

template <class Work>
std::future<Once> deliver(const Client& client, Work work, Duration wait = {}, std::stop_token stop = {},
                          Duration remember_for = 1h) {
  std::promise<Once> result;
  std::future<Once> future = result.get_future();
  async_run_once(client, "job", remember_for, std::move(work), wait, {}, std::move(stop),
                 [result = std::move(result)](std::exception_ptr failure, Once outcome) mutable {
                   failure ? result.set_exception(std::move(failure)) : result.set_value(outcome);
                 });
  return future;
}

/// A run of "job" that goes on until the test ends it.
struct Running {
  explicit Running(const Client& client) {
    auto started = std::make_shared<std::promise<WorkDone>>();
    outcome = deliver(client, Deferred{[started](const LockGuard&, WorkDone given) {
                        started->set_value(std::move(given));
                      }});
    done.emplace(started->get_future().get());
  }

  std::future<Once> outcome;
  std::optional<WorkDone> done;
};

using RunOnce = ProxiedServer;

TEST_F(RunOnce, RunsOnceAndRemembersForAsLongAsAsked) {
  const Guarded work = [&](const LockGuard& guard) {
    EXPECT_TRUE(guard.held());
    EXPECT_EQ(run_once(rival, "job", 1h, forbidden), Once::in_progress);
    EXPECT_EQ(run_once(client, "job", 1h, forbidden, 20ms), Once::in_progress);
    EXPECT_FAILS(run_once(client, "job", 1h, forbidden, forever), Errc::deadlock);
  };
  EXPECT_EQ(run_once(client, "job", 1h, work), Once::ran);
  EXPECT_EQ(run_once(client, "job", 1h, forbidden), Once::duplicate);
  EXPECT_EQ(run_once(rival, "job", 1h, forbidden, forever), Once::duplicate);
  EXPECT_EQ(rival.inspect("job").kind, LockKind::done);
  EXPECT_GT(time_to_live(server, "job"), 59min);
  EXPECT_LE(time_to_live(server, "job"), 60min);
}

TEST_F(RunOnce, RunsAgainOnceTheMarkerHasExpired) {
  EXPECT_EQ(run_once(client, "job", 50ms, nothing), Once::ran);
  ASSERT_TRUE(eventually([&] { return !exists(server, "job"); }));
  EXPECT_EQ(run_once(client, "job", Duration::max(), nothing), Once::ran);
  EXPECT_EQ(run_once(client, "job", 1h, forbidden), Once::duplicate);
}

TEST_F(RunOnce, WorkThatThrowsLeavesTheJobToALaterDelivery) {
  const Plain failing = [] { throw Error{Errc::timeout, "of the work"}; };
  std::error_code error;
  EXPECT_FAILS(run_once(client, "job", 1h, failing), Errc::timeout, "of the work");
  EXPECT_FAILS(run_once(client, "job", 1h, failing, error), Errc::timeout, "of the work");
  EXPECT_EQ(run_once(rival, "job", 1h, nothing), Once::ran);
}

TEST_F(RunOnce, WaitersLearnOfTheEndWithoutRunning) {
  Running first{client};
  auto local = deliver(client, forbidden, forever);
  auto remote = deliver(rival, forbidden, forever);
  auto behind_remote = deliver(rival, forbidden, forever);
  ASSERT_TRUE(eventually([&] { return !rival.inspect("job").waiters.empty(); }));
  (*first.done)();
  EXPECT_EQ(first.outcome.get(), Once::ran);
  EXPECT_EQ(local.get(), Once::duplicate);
  EXPECT_EQ(remote.get(), Once::duplicate);
  EXPECT_EQ(behind_remote.get(), Once::duplicate);
}

TEST_F(RunOnce, OneWaiterTakesOverFromWorkThatFailed) {
  Running first{client};
  auto local = deliver(client, nothing, forever);
  auto remote = deliver(rival, nothing, forever);
  ASSERT_TRUE(eventually([&] { return !rival.inspect("job").waiters.empty(); }));
  (*first.done)(std::make_exception_ptr(std::domain_error{"declined"}));
  EXPECT_THROW(first.outcome.get(), std::domain_error);
  EXPECT_THAT((std::vector{local.get(), remote.get()}),
              ::testing::UnorderedElementsAre(Once::ran, Once::duplicate));
}

TEST_F(RunOnce, KilledProcessLeavesTheJobToALaterDelivery) {
  Child child{runner, {server.url()}};
  const std::uint64_t its_token = std::stoull(child.read_line());
  child.kill();
  const Guarded work = [&](const LockGuard& guard) { EXPECT_GT(guard.fencing_token(), its_token); };
  EXPECT_EQ(run_once(client, "job", 1h, work, default_timeout), Once::ran);
}

TEST_F(RunOnce, ProcessPausedPastItsLeaseSetsNoMarker) {
  Child child{runner, {server.url()}};
  child.read_line();
  child.pause();
  ASSERT_TRUE(eventually([&] { return !exists(server, "job"); }));
  Running successor{client};
  child.resume();
  child.write_line("go on");
  EXPECT_EQ(child.read_line(), "ran_unrecorded");

  EXPECT_EQ(run_once(rival, "job", 1h, forbidden), Once::in_progress);
  (*successor.done)();
  EXPECT_EQ(successor.outcome.get(), Once::ran);
}

TEST_F(RunOnce, HoldLostUnnoticedSetsNoMarker) {
  const Plain evicted = [&] { server.command({"DEL", "job"}); };
  EXPECT_EQ(run_once(client, "job", 1h, evicted), Once::ran_unrecorded);
  EXPECT_EQ(deliver(client, evicted).get(), Once::ran_unrecorded);
  EXPECT_EQ(run_once(rival, "job", 1h, nothing), Once::ran);
}

TEST_F(RunOnce, MarkerWhoseReplyIsLostStillCounts) {
  Trap trap;
  const Plain work = [&] { trap = proxy.once(Fault::drop_reply, mentions("job")); };
  EXPECT_EQ(run_once(client, "job", 1h, work), Once::ran);
  EXPECT_TRUE(trap.sprung());
  EXPECT_EQ(run_once(rival, "job", 1h, forbidden), Once::duplicate);
}

TEST_F(RunOnce, OutageBeforeTheMarkerIsUnrecordedUntilRedisIsBack) {
  const Client impatient{proxy.url(), {.outage_timeout = 500ms, .command_timeout = 500ms}};
  EXPECT_EQ(run_once(impatient, "job", 1h, Plain{[&] { proxy.drop(); }}, default_timeout),
            Once::ran_unrecorded);
  proxy.pass();
  EXPECT_EQ(run_once(rival, "job", 1h, forbidden, default_timeout), Once::duplicate);
}

TEST_F(RunOnce, OutageIsAnErrorAndRunsNothing) {
  server.kill();
  std::error_code error;
  EXPECT_FAILS(run_once(rival, "job", 1h, forbidden), Errc::unavailable, "job");
  EXPECT_FAILS(deliver(rival, forbidden).get(), Errc::unavailable, "job");
  EXPECT_EQ(run_once(rival, "job", 1h, forbidden, error), Once::in_progress);
  EXPECT_EQ(error, Errc::unavailable);
}

TEST_F(RunOnce, BadArgumentsAreRefusedBeforeAnyIo) {
  EXPECT_FAILS(run_once(client, "job", 500us, forbidden), Errc::invalid_argument, "remember");
  EXPECT_FAILS(run_once(client, "", 1h, forbidden), Errc::invalid_argument, "name");
  EXPECT_FAILS(run_once(client, "job", 1h, forbidden, 0s, {.reentrant = true}), Errc::invalid_argument,
               "reentrant");
  EXPECT_FAILS(deliver(client, forbidden, 0s, {}, -1s).get(), Errc::invalid_argument, "remember");
  std::error_code error;
  run_once(client, "job", 0s, forbidden, error);
  EXPECT_EQ(error, Errc::invalid_argument);
  EXPECT_EQ(proxy.total_connections(), 0U);
}

TEST_F(RunOnce, StopTokenEndsTheWait) {
  const Running first{rival};
  std::stop_source stop;
  auto waiter = deliver(client, forbidden, forever, stop.get_token());
  ASSERT_TRUE(has_waiters(rival, "job", 1));
  stop.request_stop();
  EXPECT_FAILS(waiter.get(), Errc::cancelled);
  EXPECT_FAILS(run_once(client, "job", 1h, forbidden, forever, {}, stop.get_token()), Errc::cancelled);
}

TEST_F(RunOnce, AsyncWorkThatThrowsOrIsDroppedLeavesTheJobUndone) {
  EXPECT_THROW(deliver(client, Plain{[] { throw std::domain_error{"declined"}; }}).get(), std::domain_error);
  EXPECT_FAILS(deliver(client, Deferred{[](const LockGuard&, WorkDone) {}}).get(), Errc::cancelled,
               "dropped");
  EXPECT_EQ(deliver(client, nothing).get(), Once::ran);
}

TEST_F(RunOnce, AsyncWorkThatThrowsAfterStartingKeepsTheHoldUntilItIsDone) {
  std::promise<WorkDone> started;
  auto outcome = deliver(client, Deferred{[&](const LockGuard&, WorkDone done) {
                           started.set_value(std::move(done));
                           throw std::domain_error{"declined"};
                         }});
  WorkDone done = started.get_future().get();
  EXPECT_EQ(deliver(client, forbidden, 50ms).get(), Once::in_progress);
  done();
  EXPECT_THROW(outcome.get(), std::domain_error);
  EXPECT_EQ(run_once(rival, "job", 1h, nothing), Once::ran);
}

TEST_F(RunOnce, RacingProcessesRunEachJobOnce) {
  std::deque<Child> children;
  for (int index = 0; index < 3; ++index) children.emplace_back(consumer, Arguments{server.url()});
  for (Child& child : children) ASSERT_EQ(child.read_line(), "ready");
  for (Child& child : children) child.write_line("go");

  std::map<std::string, int> runs;
  for (Child& child : children) {
    for (std::string key; (key = child.read_line(60s)) != "end";) ++runs[key];
  }
  EXPECT_EQ(runs.size(), 100U);
  EXPECT_THAT(runs, ::testing::Each(::testing::Pair(::testing::_, 1)));
}

}  // namespace
}  // namespace redislock::testing
