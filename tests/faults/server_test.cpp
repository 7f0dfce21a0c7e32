// A server that is down, slow, full, restricted or talks nonsense.
#include <gmock/gmock.h>

#include <fstream>
#include <redislock/redislock.hpp>
#include <sstream>

#include "scripts.hpp"
#include "support/fake_server.hpp"
#include "support/handled.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// Every request of a lock's life: take, fence, extend, queue, pass on, give up and release.
void exercise(
    const Lockable& ours, const Lockable& theirs, const std::function<void()>& before_each = [] {}) {
  before_each();
  LockGuard holder{ours, default_timeout};
  before_each();
  EXPECT_GT(holder.fencing_token(), 0U);
  before_each();
  holder.extend(1min);
  before_each();
  EXPECT_FALSE(theirs.try_acquire(30ms));

  Contender waiter{theirs};
  before_each();
  EXPECT_FALSE(waiter.finishes(60ms));
  before_each();
  EXPECT_EQ(holder.release(), Release::released);
  LockGuard granted = waiter.get();
  before_each();
  EXPECT_EQ(granted.release(), Release::released);
}

void exercise_locks(const std::string& url, const ClientOptions& options = {}) {
  const Client one{url, options};
  const Client two{url, options};
  exercise(RedisLock{one, "name"}, RedisLock{two, "name", {.reentrant = true}});
}

using Outage = ProxiedServer;

TEST_F(Outage, IsNeverReportedAsBusyAndNamesLockAndServerButNoPassword) {
  Server secured{{.password = "hunter2"}};
  const RedisLock lock{Client{secured.url()}, "order:42"};
  secured.kill();
  EXPECT_FAILS(lock.try_acquire(), Errc::unavailable, "order:42", secured.address());
  EXPECT_FAILS(lock.try_lock_for(50ms), Errc::unavailable);
  EXPECT_EQ(start_acquire(lock, 50ms).get().error, Errc::unavailable);
  EXPECT_THAT(fails([&] { LockGuard{lock, 0s}; }, Errc::unavailable).message(), Not(HasSubstr("hunter2")));
}

TEST_F(Outage, ThatBeginsDuringAWaitIsNotReportedAsBusy) {
  server.command({"SET", "name", "another"});
  Contender waiter{RedisLock{client, "name"}, 3s};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  server.kill();
  EXPECT_FAILS(waiter.get(), Errc::unavailable);
}

TEST_F(Outage, IsRiddenOutForTheCallsOwnWait) {
  server.stop();
  const Stopwatch stopwatch;
  EXPECT_FAILS(RedisLock(client, "name").try_acquire(300ms), Errc::unavailable);
  EXPECT_GE(stopwatch.elapsed(), 300ms);

  Contender patient{RedisLock{client, "name"}, 30s};
  EXPECT_FALSE(patient.finishes(300ms));
  server.restart();
  EXPECT_TRUE(patient.get().held());
}

TEST_F(Outage, OfAServerThatHangsEndsAShortWait) {
  const RedisLock lock{Client{server.url(), {.outage_timeout = 1min, .command_timeout = 500ms}}, "name"};
  ASSERT_TRUE(lock.try_acquire(default_timeout));
  server.pause();
  const Stopwatch stopwatch;
  EXPECT_FAILS(lock.try_acquire(200ms), Errc::unavailable);
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
  server.resume();
}

TEST_F(Outage, EndsEveryEndlessWaitAfterTheOutageTimeout) {
  const Client impatient{proxy.url(), {.outage_timeout = 500ms}};
  server.command({"SET", "queued", "another"});
  const LockGuard holder{RedisLock{impatient, "local", {.lease = 1s}}, 5s};
  std::deque<Contender> waiters;
  for (const char* name : {"queued", "queued", "queued", "local"})
    waiters.emplace_back(RedisLock{impatient, name});
  ASSERT_TRUE(has_waiters(rival, "queued", 1));

  const Stopwatch stopwatch;
  server.kill();
  const RedisLock late{impatient, "late"};
  EXPECT_FAILS(late.lock(), Errc::unavailable);
  EXPECT_GE(stopwatch.elapsed(), 500ms);
  for (Contender& waiter : waiters) EXPECT_FAILS(waiter.get(), Errc::unavailable);
}

TEST_F(Outage, OfACallWhoseLeaseIsTooShortIsNotThatOfTheLine) {
  const Client impatient{proxy.url(), {.outage_timeout = 500ms}};
  ASSERT_TRUE(RedisLock(impatient, "name").try_acquire(default_timeout));
  proxy.delay(20ms);
  Handled<Acquired> hasty = start_acquire(RedisLock{impatient, "name", {.lease = 5ms}}, forever);
  Handled<Acquired> behind = start_acquire(RedisLock{impatient, "name"}, forever);
  EXPECT_EQ(hasty.get().error, Errc::unavailable);
  EXPECT_TRUE(behind.get().guard.held());
}

TEST_F(Outage, TwoShortOnesDoNotAddUp) {
  const Client impatient{proxy.url(), {.outage_timeout = 2500ms}};
  LockGuard holder{RedisLock{rival, "name"}};
  Contender waiter{RedisLock{impatient, "name"}};
  for (int outage = 0; outage < 2; ++outage) {
    ASSERT_TRUE(has_waiters(rival, "name", 1));
    proxy.refuse();
    proxy.cut();
    EXPECT_FALSE(waiter.finishes(800ms));
    proxy.accept();
    EXPECT_FALSE(waiter.finishes(1200ms));
  }
  holder.release();
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Outage, AReconnectGoesUnnoticed) {
  exercise(RedisLock{client, "name"}, RedisLock{rival, "name"}, [&] { proxy.cut(); });
  for (int round = 0; round < 5; ++round) {
    server.command({"CLIENT", "KILL", "TYPE", "normal"});
    EXPECT_TRUE(RedisLock(rival, "other").try_acquire());
  }
}

TEST_F(Outage, NorDoesAConnectionThatIsCutAsItOpens) {
  LockGuard guard{RedisLock{client, "name"}};
  ASSERT_TRUE(is_fully_connected(proxy));
  const Trap trap = proxy.once(Fault::drop_reply, ends_vetting);
  proxy.cut();
  EXPECT_EQ(guard.release(), Release::released);
  EXPECT_TRUE(trap.sprung());
}

TEST_F(Outage, ABusyOrLoadingServerIsWaitedFor) {
  for (const char* refusal : {"-BUSY Redis is busy running a script\r\n", "-LOADING the dataset\r\n"}) {
    const Trap trap = proxy.replace_reply(is_command("SET"), refusal);
    EXPECT_TRUE(RedisLock(client, "name").try_acquire(default_timeout));
    EXPECT_TRUE(trap.sprung());
  }
}

using CircuitBreaker = ProxiedServer;

TEST_F(CircuitBreaker, FailsCallsThatCannotWaitWhileAServerHangsAndClosesAgain) {
  const RedisLock lock{Client{proxy.url(), {.connect_timeout = 1s, .command_timeout = 1s}}, "name"};
  EXPECT_TRUE(lock.try_acquire(default_timeout));
  server.pause();
  EXPECT_FAILS(lock.try_acquire(), Errc::unavailable);

  // Without the breaker each of these would take a whole timeout.
  proxy.forget_commands();
  const Stopwatch stopwatch;
  for (int call = 0; call < 30; ++call) EXPECT_FAILS(lock.try_acquire(), Errc::unavailable);
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
  EXPECT_EQ(proxy.count(is_command("SET")), 0U);

  server.resume();
  std::error_code error;
  EXPECT_TRUE(eventually([&] { return lock.try_acquire(error).has_value(); })) << error.message();
}

TEST_F(CircuitBreaker, SendsOneProbeHoweverManyCallsWait) {
  const Client crowded{proxy.url(), {.connect_timeout = 300ms, .command_timeout = 300ms}};
  server.pause();
  EXPECT_FAILS(RedisLock(crowded, "name").try_acquire(), Errc::unavailable);

  const std::size_t before = proxy.total_connections();
  const Stopwatch stopwatch;
  std::vector<Handled<Acquired>> calls;
  for (int i = 0; i < 200; ++i) calls.push_back(start_acquire(RedisLock{crowded, std::to_string(i)}, 30s));
  EXPECT_FALSE(calls.front().finishes(1500ms));
  const std::size_t probes = proxy.total_connections() - before;
  EXPECT_LE(probes, static_cast<std::size_t>(stopwatch.elapsed() / 300ms) + 2);

  server.resume();
  for (Handled<Acquired>& call : calls) EXPECT_TRUE(call.get().guard.held());
}

using ScriptCache = ProxiedServer;

TEST_F(ScriptCache, MayBeFlushedBeforeAnyRequest) {
  const auto flush = [&] { server.command({"SCRIPT", "FLUSH"}); };
  exercise(RedisLock{client, "name", {.reentrant = true}}, RedisLock{rival, "name"}, flush);
  EXPECT_NE(server.info("errorstat_NOSCRIPT"), "");
}

TEST_F(ScriptCache, AResentScriptGetsAWaitOfItsOwn) {
  const Server replica{{.replica_of = server.port()}};
  const LockGuard guard{RedisLock{client, "name"}, default_timeout};
  server.command({"SCRIPT", "FLUSH"});
  proxy.forget_commands();
  guard.extend(1h);
  EXPECT_GT(time_to_live(replica, "name"), 59min);

  const std::vector<Command> sent = proxy.commands();
  const auto resent =
      std::find_if(sent.begin(), sent.end(), [](const Command& one) { return one[0] == "EVAL"; });
  EXPECT_TRUE(std::any_of(resent, sent.end(), is_command("WAIT")));
}

using FullMemory = OneServer;

TEST_F(FullMemory, IsAnErrorAndNotBusyAndHoldsAreStillRenewedAndReleased) {
  LockGuard plain{RedisLock{client, "plain", {.lease = 1500ms}}};
  const RedisLock reentrant{client, "reentrant", {.lease = 1500ms, .reentrant = true}};
  LockGuard outer{reentrant};
  LockGuard inner{reentrant};
  Contender waiter{RedisLock{rival, "plain"}};
  ASSERT_TRUE(has_waiters(rival, "plain", 1));
  server.command({"CONFIG", "SET", "maxmemory", "1"});

  EXPECT_FAILS(RedisLock(client, "new").try_acquire(), Errc::server_error, "OOM", "new");
  EXPECT_FAILS(RedisLock(client, "new", {.reentrant = true}).try_acquire(5s), Errc::server_error, "OOM");
  EXPECT_FALSE(fires(plain.lost(), 2s));
  for (LockGuard* guard : {&plain, &inner, &outer}) EXPECT_EQ(guard->release(), Release::released);
  EXPECT_EQ(waiter.get().release(), Release::released);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(FullMemory, ReadersPermitsAndJobsAreStillRenewedAndEnded) {
  const LockOptions brief{.lease = 1500ms};
  // Each has a neighbour, so that its release has to rewrite the key and cannot just delete it.
  std::deque<LockGuard> guards;
  for (const Client& holder : {client, rival}) {
    guards.emplace_back(ReadWriteLock{holder, "shared", brief}.read());
    guards.emplace_back(Semaphore{holder, "pool", 2, brief});
  }
  const auto job = [&](const LockGuard& running) {
    server.command({"CONFIG", "SET", "maxmemory", "1"});
    EXPECT_FAILS(RedisLock(client, "new").try_acquire(), Errc::server_error, "OOM");
    EXPECT_FALSE(fires(running.lost(), 2s));
  };
  EXPECT_EQ(run_once(client, "job", 1h, job, 0s, brief), Once::ran);
  for (LockGuard& guard : guards) EXPECT_EQ(guard.release(), Release::released);
  EXPECT_THAT(keys(server), ::testing::ElementsAre("job"));
  EXPECT_EQ(rival.inspect("job").kind, LockKind::done);
}

TEST(AllowedEviction, OfALockIsALoss) {
  for (const char* policy : {"volatile-ttl", "allkeys-lru"}) {
    SCOPED_TRACE(policy);
    const Server server{{.arguments = {"--maxmemory", "4mb", "--maxmemory-policy", policy}}};
    LockGuard guard{RedisLock{Client{server.url() + "?eviction=allow"}, "name", {.lease = 2s}},
                    default_timeout};
    const std::stop_token lost = guard.lost();
    int filled = 0;
    ASSERT_TRUE(eventually([&] {
      server.command({"SET", std::to_string(++filled), std::string(200'000, 'x'), "EX", "3600"});
      return !exists(server, "name");
    }));
    EXPECT_TRUE(fires(lost));
    EXPECT_EQ(guard.release(), Release::lost);
  }
}

class Acl : public ::testing::Test {
 protected:
  /// Returns the URL of a user with these rules.
  std::string user_with(const std::string& rules) const {
    Command command{"ACL", "SETUSER", "app", "reset", "resetchannels", "on", ">secret"};
    std::istringstream words{rules};
    for (std::string word; words >> word;) command.push_back(word);
    EXPECT_EQ(server.command(command).text, "OK");
    return "redis://app:secret@" + server.address();
  }

  const Server server;
};

TEST_F(Acl, APrefixWithoutChannelsOrDangerousCommandsIsEnough) {
  exercise_locks(user_with("~app:* +@all -@dangerous"), {.prefix = "app:"});
  EXPECT_THAT(keys(server), ::testing::ElementsAre("app:redislock:fence"));
}

TEST_F(Acl, AUserWithoutHelperKeysStillWaitsAndReleases) {
  const std::string url = user_with("~order:* +@all");
  LockGuard holder{RedisLock{Client{url}, "order:42"}};
  Contender waiter{RedisLock{Client{url}, "order:42"}};
  EXPECT_FALSE(waiter.finishes(100ms));
  EXPECT_FAILS(holder.fencing_token(), Errc::denied);
  EXPECT_EQ(holder.release(), Release::released);
  EXPECT_EQ(waiter.get().release(), Release::released);
}

TEST_F(Acl, ANameOutsideTheUsersKeysFailsAloneInItsBatch) {
  const Client client{user_with("~order:* ~redislock:* allchannels +@all")};
  std::vector<Handled<Acquired>> calls;
  for (int i = 0; i < 100; ++i) {
    const std::string name = (i % 10 == 0 ? "other:" : "order:") + std::to_string(i);
    calls.push_back(start_acquire(RedisLock{client, name, {.reentrant = true}}));
  }
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(calls[i].get().error, i % 10 == 0 ? make_error_code(Errc::denied) : std::error_code{}) << i;
  }
}

ServerOptions without(const std::string& command) { return {.arguments = {"--rename-command", command, ""}}; }

TEST(ForbiddenCommand, ThatIsOptionalIsDoneWithout) {
  for (const char* command :
       {"WAIT", "INFO", "ROLE", "CONFIG", "CLIENT", "HELLO", "SCRIPT", "CLUSTER", "SUBSCRIBE", "PUBLISH"}) {
    SCOPED_TRACE(command);
    const Server server{without(command)};
    EXPECT_NO_THROW(exercise_locks(server.url()));
  }
}

TEST(ForbiddenCommand, ThatIsNeededFailsByNameBeforeAnyLockIsGranted) {
  for (const char* command : {"SET", "EVAL"}) {
    const Server server{without(command)};
    EXPECT_FAILS(RedisLock(Client{server.url()}, "name").try_acquire(5s), Errc::denied, command);
    EXPECT_THAT(keys(server), IsEmpty());
  }
}

TEST(ForbiddenCommand, WaitIsNeededOnceThereIsAReplica) {
  const Server primary{without("WAIT")};
  const Server replica{{.replica_of = primary.port()}};
  const Client client{primary.url()};
  EXPECT_FAILS(RedisLock(client, "name").try_acquire(5s), Errc::denied, "WAIT");
  EXPECT_TRUE(eventually([&] { return keys(primary).empty(); }));
}

using Nonsense = ProxiedServer;

TEST_F(Nonsense, InPlaceOfEveryReplyIsAnError) {
  for (const char* bytes :
       {"HTTP/1.1 400 Bad Request\r\n\r\n", "$99999999999\r\n", "*2147483647\r\n", "*-7\r\n"}) {
    const FakeServer fake{[&](const Command& /*command*/) { return FakeServer::Answer{bytes}; }};
    std::error_code error;
    EXPECT_FALSE(RedisLock(Client{fake.url()}, "name").try_acquire(error));
    EXPECT_EQ(error, Errc::protocol_error) << bytes;
  }
}

TEST_F(Nonsense, OfTheWrongShapeIsNeverTakenForAGrant) {
  int names = 0;
  for (const char* bytes : {":7\r\n", "+MAYBE\r\n", "$2\r\nno\r\n", "*0\r\n", "*1\r\n*0\r\n", "*1\r\n$-1\r\n",
                            "*2\r\n:1\r\n:1\r\n", "*1\r\n:9\r\n"}) {
    for (const CommandMatcher& request : {is_command("SET"), is_script(scripts::acquire)}) {
      const std::string name = std::to_string(++names);
      server.command({"SET", name, "another"});
      const Trap trap = proxy.replace_reply(request, bytes);
      std::error_code error;
      EXPECT_FALSE(RedisLock(client, name).try_acquire(20ms, error)) << bytes;
      EXPECT_THAT(error, AnyOf(std::error_code{}, make_error_code(Errc::protocol_error))) << bytes;
      EXPECT_TRUE(trap.sprung());
    }
  }
}

TEST_F(Nonsense, OfTheWrongShapeNeitherExtendsNorFences) {
  for (const char* bytes : {"+OK\r\n", "*0\r\n", "*1\r\n$1\r\nx\r\n"}) {
    const LockGuard guard{RedisLock{client, "name"}, default_timeout};
    proxy.replace_reply(is_script(scripts::renew), bytes);
    EXPECT_FAILS(guard.extend(1h), Errc::protocol_error);
    EXPECT_LT(guard.remaining(), 30s);
    proxy.replace_reply(is_script(scripts::fence), bytes);
    EXPECT_FAILS(guard.fencing_token(), Errc::protocol_error);
  }
}

}  // namespace
}  // namespace redislock::testing
