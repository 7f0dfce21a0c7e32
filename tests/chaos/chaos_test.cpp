// Processes increment counters under every kind of lock while faults strike. For a long run, set
// REDISLOCK_CHAOS_FAILOVERS and REDISLOCK_CHAOS_SEED. A seed fixes the schedule, not the threads' timing.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>

#include "chaos/history.hpp"
#include "chaos/stage.hpp"
#include "chaos/worker.hpp"

namespace redislock::chaos {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

const std::vector<std::string> names{"a:quick", "b:slow", "config:slow", "pool:quick", "a:slow"};

std::deque<Worker> hire(const std::vector<std::string>& urls, unsigned seed, Store& store) {
  std::deque<Worker> workers;
  for (unsigned i = 0; i < 3; ++i)
    workers.emplace_back(fmt::format("worker{}", i), seed * 7919 + i * 997, urls, store);
  return workers;
}

/// Returns the history once every actor has had a hold from now on, or has had ample time for it.
History await_progress(const Store& store, const std::deque<Worker>& workers) {
  const Instant healed = now();
  for (int polls = 0;; ++polls) {
    std::this_thread::sleep_for(250ms);
    History history = store.history();
    history.healed = healed;
    for (const Worker& worker : workers) history.actors.merge(worker.actors());
    if (starved(history).empty() || polls == 120) return history;
  }
}

std::vector<Deck::Card> client_faults(std::deque<Worker>& workers, Stage& stage) {
  const auto next = [&workers, turn = std::make_shared<std::size_t>(0)]() -> Worker& {
    return workers[++*turn % workers.size()];
  };
  std::vector<Deck::Card> cards = stage.quorum_faults();
  cards.push_back({"kill a client", [next] { next().replace(); }});
  cards.push_back({"pause a client past its lease", [next] {
                     Worker& worker = next();
                     worker.pause();
                     std::this_thread::sleep_for(lease + 500ms);
                     worker.resume();
                   }});
  return cards;
}

void report(const History& history) {
  std::int64_t increments = 0;
  for (const auto& [name, counter] : history.counters) increments += counter.acknowledged;
  fmt::print("{} holds, {} increments, {} latches, {} jobs, {} stale requests fenced off, {} violations\n",
             history.holds.size(), increments, history.openings.size(), history.completions.size(),
             history.fenced_off, violations(history).size());
}

struct Setup {
  const char* name;
  Layout layout;
  int replicas;
};

using Chaos = ::testing::TestWithParam<Setup>;

TEST_P(Chaos, BreaksNoPromise) {
  const auto seed = static_cast<unsigned>(setting("REDISLOCK_CHAOS_SEED", 1)) * 10 +
                    static_cast<unsigned>(GetParam().layout) * 2 + GetParam().replicas;
  Stage stage{GetParam().layout, GetParam().replicas, seed, names};
  Store store;
  std::deque<Worker> workers = hire(stage.urls(), seed, store);
  Deck mishaps{seed, stage.mishaps()};
  Deck failovers{seed, stage.failovers()};
  Deck others{seed, client_faults(workers, stage)};
  std::this_thread::sleep_for(1s);

  for (long round = setting("REDISLOCK_CHAOS_FAILOVERS", 2); round > 0; --round) {
    auto meanwhile = std::async(std::launch::async, [&] { others.play(); });
    for (std::size_t i = 0; i < (mishaps.size() + 1) / 2; ++i) mishaps.play();
    meanwhile.get();
    meanwhile = std::async(std::launch::async, [&] { others.play(); });
    failovers.play();
    meanwhile.get();
  }

  const History history = await_progress(store, workers);
  fmt::print("the wait for everyone's progress took {} ms\n", (now() - history.healed) / 1'000'000);
  for (Worker& worker : workers) worker.stop();
  fmt::print("{}{}{}", failovers.tally(), mishaps.tally(), others.tally());
  report(history);
  EXPECT_THAT(violations(history), IsEmpty());
  // An upgrade that is refused counts as progress.
  EXPECT_THAT(history.holds, Contains(::testing::Field(&Hold::actor, ::testing::HasSubstr("/upgrade/"))));
}

INSTANTIATE_TEST_SUITE_P(Faults, Chaos,
                         ::testing::Values(Setup{"SentinelWithOneReplica", Layout::sentinel, 1},
                                           Setup{"SentinelWithTwoReplicas", Layout::sentinel, 2},
                                           Setup{"Cluster", Layout::cluster, 1}),
                         [](const auto& one) { return one.param.name; });

TEST(ChaosChecker, FindsTwoHoldersWhenReplicaAcknowledgementIsOff) {
  Stage stage{Layout::sentinel, 1, 1, names};
  std::vector<std::string> urls = stage.urls();
  urls.front() += "?replica_acks=0";
  Store store;
  std::deque<Worker> workers = hire(urls, 1, store);
  std::this_thread::sleep_for(1s);

  // Whether one failover catches a hold is a matter of chance.
  const long at_least = setting("REDISLOCK_CHAOS_FAILOVERS", 1);
  const auto overlap = Contains(StartsWith("overlap"));
  const auto caught = [&] { return ::testing::Value(violations(store.history()), overlap); };
  for (long round = 0; round < at_least || (round < 8 && !caught()); ++round) {
    // Until a lease has passed, the replica's stale holds would keep second holders out.
    stage.fail_over_to_a_stale_replica(lease);
  }
  const History history = store.history();
  report(history);
  EXPECT_THAT(violations(history), overlap);
  EXPECT_THAT(violations(history), ::testing::Not(Contains(StartsWith("lost increment"))));
}

TEST(ChaosChecker, FindsEachKindOfViolation) {
  const auto of = [](std::vector<Hold> holds) { return violations({.holds = std::move(holds)}); };
  EXPECT_THAT(of({{"x", "n", 1, 1, 0, 10, 1}, {"y", "n", 1, 1, 10, 20, 2}, {"z", "m", 1, 1, 5, 15, 1}}),
              IsEmpty());
  EXPECT_THAT(of({{"x", "n", 1, 1, 0, 11, 1}, {"y", "n", 1, 1, 10, 20, 2}}),
              ElementsAre(StartsWith("overlap")));
  EXPECT_THAT(of({{"x", "n", 1, 3, 0, 30, 2}, {"y", "n", 2, 3, 10, 20, 1}, {"z", "n", 1, 3, 15, 16, 3}}),
              ElementsAre(StartsWith("overlap")));
  EXPECT_THAT(of({{"x", "n", 1, 1, 0, 10, 2}, {"y", "n", 1, 1, 10, 20, 2}}),
              ElementsAre(StartsWith("token")));
  EXPECT_THAT(violations({.holds = {{"x", "n", 1, 1, 0, 10, 1}}, .actors = {"x"}, .healed = 5}),
              ElementsAre(StartsWith("starved")));

  Store store;
  EXPECT_EQ(store.serve("write n 2 1"), "ok");
  EXPECT_EQ(store.serve("write n 1 1"), "refused");
  EXPECT_THAT(violations(store.history()), IsEmpty());
  EXPECT_EQ(store.serve("write n 2 1"), "ok");
  EXPECT_THAT(violations(store.history()), ElementsAre(StartsWith("lost increment")));
}

TEST(ChaosChecker, FindsAnEarlyOpeningAndARepeatedJob) {
  const auto after = [](const std::vector<std::string>& requests) {
    Store store;
    for (const std::string& request : requests) store.serve(request);
    return violations(store.history());
  };
  EXPECT_THAT(after({"count_down n", "count_down n", "open n 2"}), IsEmpty());
  EXPECT_THAT(after({"count_down n", "open n 2", "count_down n"}), ElementsAre(StartsWith("opened early")));
  EXPECT_THAT(after({"run n 1", "run n 2", "ran n 2 9", "run m 3", "run n 9"}), IsEmpty());
  EXPECT_THAT(after({"run n 2", "run n 8", "ran n 2 9"}), ElementsAre(StartsWith("ran again")));
}

}  // namespace
}  // namespace redislock::chaos
