#include <atomic>
#include <deque>
#include <future>
#include <redislock/red_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <thread>

#include "group/standing.hpp"
#include "lease/terms.hpp"
#include "session.hpp"
#include "support/handled.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"
#include "support/wall_clock.hpp"

namespace redislock::testing {
namespace {

using Indices = std::vector<std::size_t>;

/// Keeps a client's timers from firing for as long as it lives, and with them those of a Redlock that has
/// this client first. So a call that waits for a set time never ends, however short that is.
class StoppedTimers {
 public:
  explicit StoppedTimers(const Client& client) {
    std::promise<void> stopped;
    const std::future<void> has_stopped = stopped.get_future();
    auto stop = [stopped = std::move(stopped), resumed = resume_.get_future()]() mutable {
      stopped.set_value();
      resumed.wait();
    };
    redislock::detail::Access::session(client)->core()->after({}, std::move(stop));
    has_stopped.wait();
  }

 private:
  std::promise<void> resume_;
};

void use_and_release(LockGuard& guard) {
  EXPECT_GT(guard.fencing_token(), 0U);
  guard.extend(3h);
  EXPECT_GT(guard.remaining(), 2h);
  EXPECT_EQ(guard.release(), Release::released);
}

enum class Age { young, old };

/// Five servers, and two sets of clients that stand for two processes.
class Quorum : public ::testing::Test {
 protected:
  explicit Quorum(Age age = Age::young)
      : servers{age == Age::old ? clock.start_old_servers(5) : std::deque<Server>(5)} {}

  std::vector<std::string> urls(std::string_view query = "") const {
    std::vector<std::string> all;
    for (const Server& server : servers) all.push_back(server.url() + std::string{query});
    return all;
  }

  static std::vector<Client> connect(const std::vector<std::string>& urls) {
    std::vector<Client> clients;
    for (const std::string& url : urls) clients.emplace_back(url);
    return clients;
  }

  /// Clients that reach each server through a proxy.
  std::vector<Client> connect_through_proxies(const ClientOptions& options = {}) {
    std::vector<Client> clients;
    for (const Server& server : servers) clients.emplace_back(proxies.emplace_back(server).url(), options);
    return clients;
  }

  bool has(std::size_t server, const std::string& key) const {
    return servers[server].state() == Server::State::running && exists(servers[server], key);
  }

  Indices taken() const {
    Indices found;
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (has(i, "name")) found.push_back(i);
    }
    return found;
  }
  [[nodiscard]] bool ends_up_on(const Indices& expected) const {
    return eventually([&] { return taken() == expected; });
  }

  void run_on(const Indices& which, const Command& command) const {
    for (const std::size_t i : which) servers[i].command(command);
  }
  void occupy(const Indices& which) const {
    run_on(which, {"SET", "name", "another library", "PX", "60000"});
  }
  void vacate(const Indices& which) const { run_on(which, {"DEL", "name"}); }

  /// A hold on the first three servers only.
  LockGuard narrow_hold(const RedLock& lock) const {
    occupy({3, 4});
    LockGuard guard{lock, default_timeout};
    vacate({3, 4});
    return guard;
  }

  /// A key on a server does not show that its grant has joined the hold, but an extension there does.
  [[nodiscard]] bool spreads_to_all(LockGuard& guard) const {
    return eventually([&] {
      guard.extend(1h);
      return std::ranges::all_of(servers,
                                 [](const Server& one) { return time_to_live(one, "name") > 30min; });
    });
  }

  /// The server in whose queue a waiter is.
  std::size_t awaited() const {
    std::size_t found = 0;
    EXPECT_TRUE(eventually([&] { return has(++found %= servers.size(), "redislock:queue:name"); }));
    return found;
  }

  /// The order in which a waiter turns to the servers.
  Indices by_run_id() const {
    Indices order{0, 1, 2, 3, 4};
    std::ranges::sort(order, {}, [&](std::size_t server) { return servers[server].info("run_id"); });
    return order;
  }

  /// Whether `calls` end while the timers of `client` stand still. Then the proxies let everything pass.
  bool ends_untimed(const Client& client, const std::function<void()>& calls,
                    Duration timeout = default_timeout) {
    std::optional<StoppedTimers> stopped{client};
    const std::future<void> done = std::async(std::launch::async, calls);
    const bool ended = done.wait_for(std::chrono::nanoseconds{timeout}) == std::future_status::ready;
    stopped.reset();
    for (Proxy& proxy : proxies) proxy.pass();
    return ended;
  }

  WallClock clock;
  std::deque<Server> servers;
  std::deque<Proxy> proxies;
  std::vector<Client> us = connect(urls());
  std::vector<Client> them = connect(urls());
  RedLock ours{us, "name"};
  RedLock theirs{them, "name"};
};

struct OldQuorum : Quorum {
  OldQuorum() : Quorum{Age::old} {}
};

class QuorumOfAnyAge : public Quorum, public ::testing::WithParamInterface<Age> {
 protected:
  QuorumOfAnyAge() : Quorum{GetParam()} {}

  /// Whether `calls` end on a Redlock that hears nothing from the `late` servers, and has no timers.
  bool ends_without(const Indices& late, const std::function<void(const RedLock&)>& calls,
                    Duration timeout = default_timeout) {
    std::vector<Client> clients = connect_through_proxies({.command_timeout = 10min});
    // A server that has yet to answer may be one of the others, and so would be waited for.
    for (const Client& client : clients) EXPECT_TRUE(RedisLock(client, "other").try_acquire(default_timeout));
    for (const std::size_t i : late) proxies[i].hold(Direction::to_client);
    std::swap(clients.front(), clients[late.front()]);

    return ends_untimed(
        clients.front(),
        [&] {
          calls(RedLock{clients, "name"});
        },
        timeout);
  }
};

INSTANTIATE_TEST_SUITE_P(, QuorumOfAnyAge, ::testing::Values(Age::young, Age::old),
                         [](const auto& test) { return test.param == Age::old ? "old" : "young"; });

TEST_P(QuorumOfAnyAge, EveryCallReturnsAtQuorumUnlessTheServersAreYoung) {
  const auto every_call = [](const RedLock& lock) {
    LockGuard guard{lock};
    use_and_release(guard);
  };
  const Indices order = by_run_id();
  const bool old = GetParam() == Age::old;
  EXPECT_EQ(ends_without({order[0], order[1]}, every_call, old ? default_timeout : 1s), old);
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, AHoldOnEveryServerNeedsOnlyAQuorumForEachCall) {
  const std::vector<Client> clients = connect_through_proxies({.command_timeout = 10min});
  LockGuard guard{RedLock{clients, "name"}};
  ASSERT_TRUE(spreads_to_all(guard));
  for (const std::size_t i : {0, 1}) proxies[i].hold(Direction::to_client);
  EXPECT_TRUE(ends_untimed(clients.front(), [&] { use_and_release(guard); }));
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, ANewcomerJoinsNoLineThatIsStuckBehindALeftover) {
  const Indices order = by_run_id();
  for (const Client& client : us) ASSERT_TRUE(RedisLock(client, "other").try_acquire(default_timeout));
  occupy({order[0]});
  const Contender stuck{RedisLock{us[order[0]], "name"}};
  ASSERT_TRUE(has_waiters(them[order[0]], "name", 1));

  // The first client has the timers, and is no part of the vote.
  std::swap(us.front(), us[order[4]]);
  us.front().close();
  EXPECT_TRUE(ends_untimed(us.front(), [&] { const LockGuard guard{RedLock{us, "name"}}; }));
}

TEST_P(QuorumOfAnyAge, ABusyMajorityEndsATryAtOnce) {
  const Indices order = by_run_id();
  occupy({order[0], order[3], order[4]});
  const auto try_once = [](const RedLock& lock) { EXPECT_FALSE(lock.try_acquire()); };
  EXPECT_TRUE(ends_without({order[1], order[2]}, try_once));
  vacate({order[0], order[3], order[4]});
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, ALateGrantToATryThatFailedIsNoRivalToTheNext) {
  const Indices order = by_run_id();
  const std::vector<Client> clients = connect_through_proxies({.command_timeout = 10min});
  const std::size_t late = order[4];
  ASSERT_TRUE(RedisLock(clients[late], "other").try_acquire(default_timeout));
  occupy({order[0], order[1], order[2]});
  const Trap grant = proxies[late].once(Fault::hold_reply, is_command("SET"));
  ASSERT_FALSE(RedLock(clients, "name").try_acquire());
  ASSERT_TRUE(grant.wait() && eventually([&] { return has(late, "name"); }));

  Contender next{RedLock{{clients[late]}, "name"}, 0s};
  EXPECT_FALSE(next.finishes(100ms));
  proxies[late].pass();
  EXPECT_TRUE(next.get().held());
}

TEST_F(Quorum, TakesAndCleansUpEveryServer) {
  LockGuard guard{ours};
  EXPECT_TRUE(ends_up_on({0, 1, 2, 3, 4}));
  EXPECT_FALSE(theirs.try_acquire());
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, AsksAllServersAtOnceWithOneCommandEachWay) {
  const std::vector<Client> clients = connect_through_proxies();
  const RedLock lock{clients, "name"};
  // This connects and loads the script, and unlike a Redlock leaves no request under way.
  for (const Client& client : clients) ASSERT_TRUE(RedisLock(client, "other").try_acquire(default_timeout));
  for (Proxy& proxy : proxies) {
    proxy.forget_commands();
    proxy.hold(Direction::to_client);
  }
  Contender taker{lock};
  EXPECT_TRUE(ends_up_on({0, 1, 2, 3, 4}));
  for (Proxy& proxy : proxies) proxy.pass();
  taker.get().release();
  EXPECT_TRUE(ends_up_on({}));
  for (Proxy& proxy : proxies) EXPECT_EQ(proxy.count(mentions("name")), 2U);
}

TEST_P(QuorumOfAnyAge, AFrozenMinorityHoldsUpNoCall) {
  const RedLock lock{connect(urls("?command_timeout=60s&connect_timeout=60s")), "name"};
  ASSERT_TRUE(lock.try_acquire());
  servers[0].pause();
  servers[3].pause();
  // Waiting for stragglers in each round would take 25 s.
  const Stopwatch stopwatch;
  for (int round = 0; round < 100; ++round) {
    LockGuard guard{lock};
    EXPECT_GT(guard.fencing_token(), 0U);
    guard.extend(1min);
    ASSERT_EQ(guard.release(), Release::released);
  }
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
  servers[0].resume();
  servers[3].resume();
  EXPECT_TRUE(ends_up_on({}));
}

TEST_P(QuorumOfAnyAge, ASilentMinorityIsAskedOnlyWhenItIsNeeded) {
  const auto clients = connect_through_proxies({.connect_timeout = 10min, .command_timeout = 10min});
  const RedLock lock{clients, "name"};
  proxies[0].hold(Direction::to_client);
  ASSERT_TRUE(RedLock(clients, "other").try_acquire(default_timeout));
  std::this_thread::sleep_for(group::patience);
  LockGuard guard = lock.try_acquire().value();
  ASSERT_TRUE(ends_up_on({1, 2, 3, 4}));
  guard.release();
  ASSERT_TRUE(ends_up_on({}));

  servers[1].kill();
  servers[2].kill();
  Contender needy{lock, 0s};
  EXPECT_FALSE(needy.finishes(100ms));
  proxies[0].pass();
  EXPECT_TRUE(needy.get().held());
  EXPECT_EQ(
      proxies[0].count([](const Command& command) { return command[0] == "SET" && command[1] == "name"; }),
      1U);
}

TEST_F(OldQuorum, ASilentServerIsAskedIfOthersFallSilentToo) {
  const auto clients = connect_through_proxies({.connect_timeout = 10min, .command_timeout = 10min});
  proxies[0].hold(Direction::to_client);
  ASSERT_TRUE(RedLock(clients, "other").try_acquire(default_timeout));
  std::this_thread::sleep_for(group::patience);

  for (const std::size_t i : {1, 2}) proxies[i].hold(Direction::to_client);
  Contender needy{RedLock{clients, "name"}};
  ASSERT_TRUE(eventually([&] { return proxies[1].count(mentions("name")) > 0; }));
  proxies[0].pass();
  EXPECT_TRUE(needy.finishes());
  for (Proxy& proxy : proxies) proxy.pass();
}

TEST_P(QuorumOfAnyAge, PassesToAWaiterWhileAMinorityIsFrozenOrDead) {
  servers[1].pause();
  servers[2].kill();
  LockGuard guard{ours};
  EXPECT_FALSE(theirs.try_acquire());
  Contender waiter{theirs};
  awaited();
  guard.release();
  EXPECT_TRUE(waiter.get().held());
  servers[1].resume();
}

TEST_F(Quorum, AWaiterLeavesAServerThatFreezes) {
  LockGuard guard{ours};
  Contender waiter{RedLock{connect(urls("?command_timeout=60s")), "name"}};
  Server& frozen = servers[awaited()];
  frozen.pause();
  EXPECT_EQ(guard.release(), Release::released);
  const LockGuard next = waiter.get();
  frozen.resume();
  EXPECT_TRUE(next.held());
}

TEST_F(Quorum, AWholeLineLeavesAServerThatFreezesWithoutAPollForEach) {
  const RedLock lock{connect(urls("?command_timeout=60s")), "name"};
  LockGuard guard{ours};
  std::vector<std::future<void>> line;
  while (line.size() < 40) line.push_back(std::async(std::launch::async, [&] { LockGuard{lock, 1min}; }));
  std::this_thread::sleep_for(2s);  // until polls are rare
  Server& frozen = servers[awaited()];
  frozen.pause();
  EXPECT_EQ(guard.release(), Release::released);
  const auto deadline = Clock::now() + default_timeout;
  for (const std::future<void>& call : line) EXPECT_EQ(call.wait_until(deadline), std::future_status::ready);
  frozen.resume();
  for (std::future<void>& call : line) call.get();
}

TEST_F(Quorum, ALineCostsTheOtherServersNoMoreThanOneWaiterDoes) {
  const RedLock lock{connect_through_proxies(), "name"};
  occupy({0, 1, 2, 3, 4});
  Proxy& last = proxies[by_run_id().back()];
  std::deque<Contender> line;
  while (line.size() < 40) line.emplace_back(lock);
  std::this_thread::sleep_for(2s);  // until polls are rare

  last.forget_commands();
  const Stopwatch stopwatch;
  ASSERT_TRUE(eventually([&] { return last.count(mentions("name")) >= 2; }));
  EXPECT_FALSE(line.front().finishes(1s));
  EXPECT_LE(static_cast<long>(last.count(mentions("name"))), stopwatch.elapsed() / 250ms + 4);
}

TEST_F(Quorum, AWaiterIsNotHeldUpByALeftoverOnOneServer) {
  occupy({0, 1, 2, 3, 4});
  Contender waiter{ours};
  const std::size_t leftover = awaited();
  for (std::size_t i = 1; i < 5; ++i) vacate({(leftover + i) % 5});
  EXPECT_TRUE(waiter.get().held());
  EXPECT_TRUE(has_waiters(them[leftover], "name", 0));
}

TEST_F(Quorum, AGrantThatComesLateJoinsTheHoldOrIsGivenBack) {
  const RedLock lock{connect_through_proxies(), "name"};
  ASSERT_TRUE(lock.try_acquire());
  ASSERT_TRUE(ends_up_on({}));
  proxies[0].hold(Direction::to_client);
  proxies[1].hold(Direction::to_client);
  LockGuard guard{lock};
  proxies[0].pass();
  EXPECT_TRUE(eventually([&] {
    guard.extend(10min);
    return time_to_live(servers[0], "name") > 1min;
  }));
  EXPECT_EQ(guard.release(), Release::released);
  proxies[1].pass();
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, AMinorityIsNotEnoughAndIsGivenBack) {
  occupy({0, 2, 4});
  EXPECT_FALSE(ours.try_acquire());
  EXPECT_TRUE(ends_up_on({0, 2, 4}));
  vacate({2});
  EXPECT_TRUE(ours.try_acquire());
}

TEST_F(Quorum, ATieIsBusy) {
  occupy({0, 1});
  EXPECT_FALSE(RedLock({us.begin(), us.begin() + 4}, "name").try_acquire());
  EXPECT_TRUE(ends_up_on({0, 1}));
}

TEST_F(Quorum, AMissingMajorityIsAnOutageEvenIfTheRestAreBusy) {
  occupy({4});
  servers[0].kill();
  servers[1].kill();
  servers[2].pause();
  EXPECT_FAILS(ours.try_acquire(), Errc::unavailable, "name", "3 of 5");
  EXPECT_TRUE(ends_up_on({4}));
  servers[2].resume();
}

TEST_F(Quorum, RidesOutAnOutageForItsTimeoutAtMost) {
  const RedLock impatient{connect(urls("?outage_timeout=300ms")), "name"};
  for (const std::size_t i : {0, 1, 2}) servers[i].kill();
  EXPECT_FAILS(LockGuard{impatient}, Errc::unavailable);
  Contender waiter{ours};
  EXPECT_FALSE(waiter.finishes(200ms));
  for (const std::size_t i : {0, 1, 2}) servers[i].restart();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Quorum, TheShortestOutageTimeoutOfItsClientsCounts) {
  std::vector<Client> clients = connect(urls("?outage_timeout=100ms"));
  clients.front() = Client{servers[0].url() + "?outage_timeout=10min"};
  for (const std::size_t i : {2, 3, 4}) servers[i].kill();
  EXPECT_FAILS((Contender{RedLock{clients, "name"}}.get()), Errc::unavailable, "name");
}

TEST_F(Quorum, AReentryThatOnlyAClosedClientCouldCompleteFailsAtOnce) {
  std::vector<Client> clients = connect(urls("?outage_timeout=10min"));
  const Lockable lock = RedLock{clients, "name", {.reentrant = true}}.owned_by(Owner::this_thread());
  occupy({3, 4});
  const LockGuard guard{lock, default_timeout};
  clients[1].close();
  EXPECT_FAILS(Contender{lock}.get(), Errc::unavailable, "name", "closed");
  EXPECT_EQ(lock.hold_count(), 1U);
}

TEST_F(Quorum, AReentryGoesOnWithTheReturnOfAnyServer) {
  const std::vector<Client> clients = connect_through_proxies({.outage_timeout = 10min});
  const Lockable lock =
      RedLock{clients, "name", {.lease = 10min, .reentrant = true}}.owned_by(Owner::unique());
  LockGuard guard{lock, default_timeout};
  ASSERT_TRUE(spreads_to_all(guard));
  const Indices order = by_run_id();
  for (const std::size_t i : {0, 1, 2}) {
    proxies[order[i]].refuse();
    proxies[order[i]].cut();
  }
  Contender again{lock};
  EXPECT_FALSE(again.finishes(100ms));
  proxies[order[2]].accept();
  EXPECT_TRUE(again.get().held());
}

TEST_F(Quorum, AFairWaiterPassesAFirstServerThatBeginsToRefuseWrites) {
  LockGuard guard{ours};
  Contender waiter{RedLock{connect(urls("?outage_timeout=10min")), "name", {.fair = true}}};
  servers[awaited()].command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Quorum, SoDoesOneThatComesWhenThatServerHasNoQueue) {
  LockGuard guard{RedLock{us, "name", {.lease = 10min}}};
  ASSERT_TRUE(ends_up_on({0, 1, 2, 3, 4}));
  servers[by_run_id().front()].command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  guard.release();
  EXPECT_TRUE(RedLock(them, "name", {.fair = true}).try_acquire(default_timeout));
}

TEST_F(Quorum, AnOutageEndsWithTheReturnOfAnyServer) {
  const Indices order = by_run_id();
  for (const std::size_t back : {0, 1, 2}) {
    proxies.clear();
    const RedLock lock{connect_through_proxies(), "name"};
    ASSERT_TRUE(lock.try_acquire(default_timeout));
    ASSERT_TRUE(ends_up_on({}));
    for (const std::size_t i : {0, 1, 2}) {
      proxies[order[i]].refuse();
      proxies[order[i]].cut();
    }
    Contender waiter{lock};
    EXPECT_FALSE(waiter.finishes(100ms));
    proxies[order[back]].accept();
    EXPECT_TRUE(waiter.get(5s).held());
  }
}

TEST_F(Quorum, ALastingErrorOfTheMajorityIsNotRiddenOut) {
  run_on({0, 1}, {"RPUSH", "name", "data"});
  EXPECT_TRUE(ours.try_acquire());
  ASSERT_TRUE(ends_up_on({0, 1}));
  run_on({2}, {"RPUSH", "name", "data"});
  EXPECT_FAILS(LockGuard{ours}, Errc::wrong_type, "name");
}

TEST_F(Quorum, AnErrorThatOnlyAWaiterMeetsIsNotRetriedInATightLoop) {
  const RedLock lock{connect_through_proxies(), "name"};
  const std::size_t first = by_run_id().front();
  occupy({0, 1, 2, 3, 4});
  const auto joins_queue = [](const Command& command) {
    return is_command("EVAL")(command) && command.back() == std::to_string(lease::waiter_lease.count());
  };
  std::vector<Trap> errors;
  while (errors.size() < 100) errors.push_back(proxies[first].replace_reply(joins_queue, "-ERR no\r\n"));
  const Contender waiter{lock};
  ASSERT_TRUE(errors.front().wait());
  EXPECT_FALSE(waiter.finishes(300ms));
  EXPECT_FALSE(errors.back().sprung());
}

TEST_F(Quorum, IsRenewedByAMajorityAndLostWithoutOne) {
  LockGuard guard{RedLock{us, "name", {.lease = 1s}}};
  servers[0].kill();
  servers[1].pause();
  EXPECT_FALSE(fires(guard.lost(), 2500ms));
  EXPECT_FALSE(theirs.try_acquire());
  EXPECT_GT(us[0].metrics().total().renewed, 0U);  // the first client reports for all, with its server dead
  EXPECT_EQ(us[4].metrics().total().renewed, 0U);
  servers[2].kill();
  EXPECT_TRUE(fires(guard.lost()));
  EXPECT_FALSE(guard.held());
  servers[1].resume();
  EXPECT_EQ(guard.release(), Release::lost);
}

TEST_F(Quorum, KeepsLostAndUnreachableApart) {
  LockGuard guard{ours};
  vacate({0, 1});
  guard.extend(1min);
  servers[2].kill();
  EXPECT_EQ(guard.release(), Release::unconfirmed);

  ASSERT_TRUE(ends_up_on({}));
  guard = LockGuard{ours};
  vacate({0, 1});
  EXPECT_FAILS(guard.extend(1min), Errc::lost, "name");
  EXPECT_TRUE(fires(guard.lost()));
}

TEST_F(Quorum, AnExtensionMayOutlastItsGuardAndTheFirstClient) {
  const Client second{proxies.emplace_back(servers[1]).url(), {.command_timeout = 300ms}};
  std::weak_ptr<Core> first_core;
  Handled<std::error_code> extended;
  {
    const Client first{servers[0].url()};
    first_core = redislock::detail::Access::session(first)->core();
    const LockGuard guard{RedLock{{first, second}, "name"}};
    proxies[0].hold();
    guard.async_extend(1min, extended.handler());
  }
  EXPECT_TRUE(!first_core.expired() || extended.finishes(1s));
  proxies[0].pass();
  EXPECT_TRUE(extended.get());
}

TEST_F(Quorum, ValidityIsTheQuorumsLessElapsedTimeAndDrift) {
  const RedLock lock{connect_through_proxies(), "name", {.lease = 10s, .watchdog = false}};
  ASSERT_TRUE(lock.try_acquire());
  ASSERT_TRUE(ends_up_on({}));
  for (const std::size_t i : {0, 1, 2}) proxies[i].delay(400ms, Direction::to_client);
  const LockGuard guard{lock};
  EXPECT_LT(guard.remaining(), 9500ms);  // the drift is 120 ms

  // Two servers that have a longer lease do not make the hold last.
  for (const std::size_t i : {0, 1, 2}) proxies[i].hold();
  guard.async_extend(1h, [](std::error_code) {});
  ASSERT_TRUE(eventually([&] { return time_to_live(servers[4], "name") > 1min; }));
  EXPECT_LT(guard.remaining(), 9600ms);
  for (Proxy& proxy : proxies) proxy.pass();
}

TEST_F(Quorum, TokensRiseWhenTheMajorityChanges) {
  // The first server's counter is far ahead, as if its clock were, and it is in the first majority only.
  constexpr std::uint64_t ahead = 8'000'000'000'000'000;
  run_on({0}, {"SET", "redislock:fence", std::to_string(ahead)});
  const std::uint64_t first = narrow_hold(ours).fencing_token();
  EXPECT_GT(first, ahead);
  ASSERT_TRUE(ends_up_on({}));
  occupy({0, 1});
  EXPECT_GT(LockGuard{theirs}.fencing_token(), first);
}

TEST_F(Quorum, RefusesTheSameServerTwice) {
  EXPECT_FAILS(RedLock({}, "name"), Errc::invalid_argument, "server");
  EXPECT_FAILS(RedLock({us[0], us[1], us[0]}, "name"), Errc::invalid_argument, servers[0].address());
  EXPECT_FAILS(RedLock({us[0], us[1], Client{servers[0].url() + "/1"}}, "name"), Errc::invalid_argument,
               "twice");
  for (const char* database : {"0", "1"}) {
    const Client alias{"unix://" + servers[0].socket_path() + "?db=" + database};
    const RedLock lock{{us[0], alias}, "name"};
    EXPECT_FAILS(lock.try_acquire(), Errc::invalid_argument, "same server");
    EXPECT_TRUE(ends_up_on({}));
  }
}

TEST_P(QuorumOfAnyAge, AServerThatRestartedEmptyGivesNoSecondMajority) {
  for (const bool reentrant : {false, true}) {
    // The hold is on the first two servers, and on the one that restarts.
    const std::vector<Client> holder = connect(urls());
    holder[reentrant ? 2 : 3].close();
    holder[4].close();
    LockGuard guard{RedLock{holder, "name", {.reentrant = reentrant}}, default_timeout};
    servers[reentrant ? 3 : 2].restart();
    EXPECT_FALSE(RedLock(connect(urls()), "name").try_acquire());
    EXPECT_FALSE(theirs.try_acquire(1s));
    EXPECT_TRUE(fires(guard.lost()));
    EXPECT_EQ(guard.release(), Release::lost);
    EXPECT_TRUE(theirs.try_acquire(default_timeout));
    ASSERT_TRUE(ends_up_on({}));
  }
}

TEST_F(OldQuorum, NorDoesAWaiterReenterWhatItOrItsOwnerHasKept) {
  // A waiter keeps the servers whose run ids come before that of its obstacle.
  const auto run_id = [&](std::size_t server) { return servers[server].info("run_id"); };
  const Indices order = by_run_id();
  const std::size_t unused = order[0], restarted = order[1], obstacle = order[4];
  const auto three = [&] {
    const auto all = urls();
    return connect({all[unused], all[restarted], all[obstacle]});
  };
  std::vector<Client> holders = three();
  holders[0].close();
  std::swap(holders[0], holders[1]);  // The first client has the timers.
  const LockGuard holder{RedLock{holders, "name", {.reentrant = true}}};
  do servers[restarted].restart();
  while (run_id(restarted) > run_id(obstacle));

  const RedLock lock{three(), "name", {.reentrant = true}};
  EXPECT_FALSE(start_acquire(lock, 300ms).get().guard.held());
  const Lockable request = lock.owned_by(Owner::unique());
  Handled<Acquired> waiter = start_acquire(request, 1s);
  ASSERT_TRUE(eventually([&] { return has(obstacle, "redislock:queue:name") || waiter.finishes({}); }));
  EXPECT_FALSE(start_acquire(request).get().guard.held());
  EXPECT_FALSE(waiter.get().guard.held());
}

TEST_F(Quorum, NorDoesItWhileTheHoldersOtherServersAreOutOfReach) {
  ASSERT_TRUE(eventually([&] { return std::stoi(servers[4].info("uptime_in_seconds")) >= 6; }));
  occupy({3, 4});
  Holding holder_of_three{"redlock", urls(), 3s};
  ASSERT_TRUE(holder_of_three.holds());
  holder_of_three.pause();
  vacate({3, 4});
  servers[0].kill();
  servers[1].kill();
  const Stopwatch since_restart;
  servers[2].restart();

  EXPECT_FAILS(theirs.try_acquire(2s), Errc::unavailable, "restarted");
  EXPECT_TRUE(RedLock(them, "name", {.lease = 3s}).try_acquire(default_timeout));
  EXPECT_GE(since_restart.elapsed(), 3s);
}

TEST_F(Quorum, AKilledHolderFreesItWithinALease) {
  Holding child{"redlock", urls(), 1s};
  ASSERT_TRUE(child.holds());
  Contender waiter{ours};
  awaited();
  child.kill();
  for (const Server& server : servers) EXPECT_LE(time_left_to_child(server), 1s);
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Quorum, AKilledWaiterDoesNotKeepIt) {
  LockGuard guard{ours};
  Holding child{"redlock", urls(), 1s};
  awaited();
  child.kill();
  guard.release();
  EXPECT_TRUE(theirs.try_acquire(default_timeout));
}

TEST_P(QuorumOfAnyAge, ContendersWithAnyOrderAndAddressesNeverOverlapOrDeadlock) {
  const std::vector<RedLock> locks{
      ours, {{them.rbegin(), them.rend()}, "name"}, {connect_through_proxies(), "name"}};
  std::atomic<int> inside{0};
  std::atomic<std::uint64_t> last_token{0};
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < 6; ++i) {
    threads.emplace_back([&, &lock = locks[i % 3]] {
      for (int round = 0; round < 40; ++round) {
        const std::optional guard = lock.try_acquire(60s);
        ASSERT_TRUE(guard);
        EXPECT_EQ(++inside, 1);
        EXPECT_LT(last_token.exchange(guard->fencing_token()), guard->fencing_token());
        --inside;
      }
    });
  }
}

TEST_P(QuorumOfAnyAge, FairWaitersKeepTheirPlacesThroughALongWait) {
  LockGuard guard{ours};
  ASSERT_TRUE(ends_up_on({0, 1, 2, 3, 4}));
  std::deque<Contender> waiters;
  for (std::size_t i = 1; i <= 3; ++i) {
    waiters.emplace_back(RedLock{i % 2 == 0 ? us : them, "name", {.fair = true}});
    ASSERT_TRUE(has_waiters(us[awaited()], "name", i));
    ASSERT_FALSE(waiters.back().finishes(400ms));
  }
  for (Contender& waiter : waiters) {
    guard.release();
    guard = waiter.get();
  }
}

TEST_F(Quorum, ReentersANarrowHoldWithTheSameToken) {
  const RedLock lock{us, "name", {.reentrant = true}};
  LockGuard outer = narrow_hold(lock);
  const std::uint64_t token = outer.fencing_token();
  {
    const LockGuard inner{RedLock{us, "name", {.reentrant = true}}};
    EXPECT_EQ(lock.hold_count(), 2U);
    EXPECT_EQ(inner.fencing_token(), token);
  }
  EXPECT_EQ(taken(), (Indices{0, 1, 2}));
  EXPECT_EQ(outer.release(), Release::released);
  EXPECT_TRUE(ends_up_on({}));
}

TEST_F(Quorum, AThreadCannotWaitForItself) {
  const LockGuard guard{ours};
  EXPECT_FAILS(LockGuard{ours}, Errc::deadlock, "name");

  // Nor can a handler wait for anyone.
  std::promise<void> handled;
  theirs.async_acquire(0ms, [&](std::error_code, LockGuard) {
    EXPECT_FAILS(LockGuard{theirs}, Errc::deadlock, "handler");
    handled.set_value();
  });
  handled.get_future().wait();
}

}  // namespace
}  // namespace redislock::testing
