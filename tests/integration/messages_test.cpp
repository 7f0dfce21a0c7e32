// What failures say, and the forms that report them in a `std::error_code`.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <redislock/diagnose.hpp>
#include <redislock/parse_duration.hpp>
#include <redislock/redislock.hpp>

#include "support/child.hpp"
#include "support/suite.hpp"

namespace redislock::testing {
namespace {

using ::testing::EndsWith;
using ::testing::IsEmpty;

static_assert(std::is_nothrow_copy_constructible_v<Error> && std::is_nothrow_copy_assignable_v<Error>);

std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

class Messages : public OneServer {
 protected:
  const std::string subject{"lock \"name\" on " + server.address() + ": "};
};

TEST_F(Messages, AreNotFollowedByTheTextOfTheCode) {
  EXPECT_EQ(message_of([] { throw Error{Errc::timeout, "it was busy"}; }), "it was busy");
}

TEST_F(Messages, NameTheServerOnce) {
  const Client lacking{server.url(), {.password_file = server.socket_path() + ".missing"}};
  EXPECT_THAT(message_of([&] {
                const LockGuard guard{RedisLock{lacking, "name"}};
              }),
              ::testing::StartsWith(subject + "password_file"));
}

TEST_F(Messages, OfAGuardNameItsLock) {
  LockGuard guard{RedisLock{client, "name"}};
  EXPECT_FAILS(guard.fencing_token("other"), Errc::invalid_argument, subject, "another name");
  guard.release();
  EXPECT_FAILS(guard.extend(1s), Errc::lost, subject);
  EXPECT_FAILS(LockGuard{}.extend(1s), Errc::lost, "holds no lock");

  const LockGuard group{MultiLock{client, {"left", "right"}}};
  EXPECT_FAILS(group.fencing_token("other"), Errc::invalid_argument, "left");
}

TEST_F(Messages, OfAHoldThatLapsedNameItsLock) {
  const auto find = [calls = 0]() mutable {
    if (++calls == 2) std::this_thread::sleep_for(400ms);  // under the lock
    return std::optional<int>{};
  };
  EXPECT_FAILS(load_once(client, "name", std::function{find}, [] { return 1; }, forever,
                         {.lease = 300ms, .watchdog = false}),
               Errc::lost, subject, "before it could be used");
}

TEST_F(Messages, OfBadArgumentsNameTheLock) {
  const Semaphore pool{client, "name", 2};
  EXPECT_FAILS(pool.permits(0), Errc::invalid_argument, subject);
  EXPECT_FAILS(pool.permits(3).try_acquire(), Errc::invalid_argument, subject);
  EXPECT_FAILS(pool.set_limit(0), Errc::invalid_argument, subject);
  EXPECT_FAILS(pool.set_limit(2'000'000'000), Errc::invalid_argument, subject);
  EXPECT_FAILS(CountDownLatch(client, "name").arm(-1), Errc::invalid_argument, subject);
  EXPECT_FAILS(CountDownLatch(client, "name").arm(1, 0s), Errc::invalid_argument, subject);
  EXPECT_FAILS(run_once(client, "name", 0s, [] {}), Errc::invalid_argument, subject);
  EXPECT_FAILS(LeaderElection(client, "name", {.reentrant = true}), Errc::invalid_argument, subject);
  EXPECT_FAILS(MultiLock(client, {"name"}, {.max_hold = 0s}), Errc::invalid_argument, subject);
}

TEST_F(Messages, SayWhatElseTheNameMayBeInUseFor) {
  const LockGuard permit{Semaphore{client, "name", 2}};
  EXPECT_FAILS(RedisLock(rival, "name").try_acquire(1s), Errc::wrong_type, subject,
               "a read/write lock, a semaphore, a latch");
  server.command({"RPUSH", "groceries", "milk"});
  EXPECT_FAILS(RedisLock(rival, "groceries").try_acquire(1s), Errc::wrong_type, "data (a list)");
}

int use_a_guard_after_fork(const Arguments& arguments) {
  const LockGuard guard{RedisLock{Client{arguments.at(0)}, "name"}};
  if (const pid_t child = ::fork(); child != 0) {
    int status = -1;
    ::waitpid(child, &status, 0);
    return status == 0 ? 0 : 1;
  }
  EXPECT_FAILS(guard.fencing_token(), Errc::forked, arguments.at(1));
  EXPECT_FAILS(guard.extend(1s), Errc::forked, arguments.at(1));
  ::_exit(::testing::Test::HasFailure() ? 1 : 0);
}
const ChildProgram forked_guard{"forked_guard", use_a_guard_after_fork};

TEST_F(Messages, InAForkedChildNameTheLock) {
  Child process{forked_guard, {server.url(), subject}};
  EXPECT_EQ(process.wait(30s), 0);
}

using ErrorCodeForms = OneServer;

TEST_F(ErrorCodeForms, ReportBadArgumentsAndClearTheCodeOnSuccess) {
  std::error_code error;
  const Semaphore pool{client, "pool", 2};
  EXPECT_FALSE(pool.permits(0, error));
  EXPECT_EQ(error, Errc::invalid_argument);
  EXPECT_TRUE(pool.permits(2, error).value().try_acquire());
  EXPECT_FALSE(error);

  EXPECT_EQ(parse_duration("soon", error), Duration{});
  EXPECT_EQ(error, Errc::invalid_argument);
  EXPECT_EQ(parse_duration("2s", error), Duration{2s});
  EXPECT_FALSE(error);

  const CountDownLatch latch{client, "latch"};
  EXPECT_FALSE(latch.arm(-1, error));
  EXPECT_EQ(error, Errc::invalid_argument);
  EXPECT_TRUE(latch.arm(1, error));
  EXPECT_GT(time_to_live(server, "latch"), 23h);
  EXPECT_THAT(client.list(error), ::testing::SizeIs(1));

  EXPECT_THAT(diagnose("no URL", error), IsEmpty());
  EXPECT_EQ(error, Errc::invalid_argument);
}

TEST_F(ErrorCodeForms, OfTheSharedCallsTakeTheReadSide) {
  std::error_code error;
  const ReadWriteLock lock{client, "name"};
  lock.lock_shared(error);
  EXPECT_TRUE(lock.try_lock_shared(error));
  EXPECT_TRUE(lock.try_lock_shared_for(1s, error));
  EXPECT_TRUE(lock.try_lock_shared_until(std::chrono::steady_clock::now() + 1s, error));
  EXPECT_EQ(lock.read().hold_count(), 4U);
}

TEST_F(ErrorCodeForms, ReportAClosedClient) {
  const ReadWriteLock lock{client, "name"};
  const LockGuard reading{lock.read()};
  const LeaderElection election{client, "post"};
  const auto miss = [] { return std::optional<int>{}; };
  const auto load = [] { return 1; };
  const auto lead = [](const std::stop_token&) {};
  client.close();

  std::error_code error;
  const auto closed = [&](bool succeeded) { return !succeeded && std::exchange(error, {}) == Errc::closed; };
  lock.lock_shared(error);
  EXPECT_TRUE(closed(false));
  EXPECT_TRUE(closed(lock.try_lock_shared(error)));
  EXPECT_TRUE(closed(lock.try_lock_shared_for(1s, error)));
  EXPECT_TRUE(closed(lock.try_lock_shared_until(std::chrono::steady_clock::now(), error)));
  EXPECT_TRUE(closed(lock.try_upgrade(reading, error).has_value()));
  EXPECT_TRUE(closed(lock.try_upgrade(reading, 1s, error).has_value()));
  EXPECT_TRUE(closed(!client.list(error).empty()));
  EXPECT_TRUE(closed(election.campaign(lead, error) != Term::not_elected));
  EXPECT_TRUE(closed(election.campaign(lead, 1s, error) != Term::not_elected));
  EXPECT_TRUE(closed(load_once(client, "fill", miss, load, error).has_value()));
  EXPECT_TRUE(closed(load_once(client, "fill", miss, load, 1s, {.lease = 1s}, error).has_value()));
  EXPECT_TRUE(closed(run_once(
                         client, "job", 1s, [] {}, 1s, {.lease = 1s}, error) != Once::in_progress));
}

/// What doctor advises a user who has all rights but for `rules`.
std::string acl_advice(const Server& server, const Command& rules, ClientOptions options = {}) {
  Command command{"ACL", "SETUSER", "app", "reset", "on", ">secret", "~*", "allchannels", "+@all"};
  command.insert(command.end(), rules.begin(), rules.end());
  server.command(command);
  for (const Finding& finding : diagnose("redis://app:secret@" + server.address(), std::move(options))) {
    if (finding.check == "acl" && finding.server == server.address()) return finding.advice;
  }
  return "there is no finding";
}

TEST(Advice, NamesUnsubscribeAndStrlen) {
  const Server server;
  EXPECT_EQ(acl_advice(server, {"-unsubscribe"}), "Allow +unsubscribe");
  EXPECT_EQ(acl_advice(server, {"-strlen"}), "Allow +strlen");
  EXPECT_THAT(acl_advice(server, {"-subscribe", "-unsubscribe"}), EndsWith(" +subscribe +unsubscribe"));
}

TEST(Advice, NamesRedissonsChannelInItsDialectOnly) {
  const Server server;
  const ClientOptions redisson{.dialect = Dialect::redisson};
  EXPECT_THAT(acl_advice(server, {"resetchannels", "&redislock:*"}), IsEmpty());
  EXPECT_EQ(acl_advice(server, {"resetchannels", "&redislock:*"}, redisson),
            "Allow &redisson_lock__channel:*");
  EXPECT_THAT(acl_advice(server, {"resetchannels", "&redislock:*", "&redisson_lock__channel:*"}, redisson),
              IsEmpty());
}

TEST(Advice, NamesTheUnsubscribeThatAClusterUses) {
  Cluster cluster;
  const Server& node = cluster.nodes().front();
  const std::string verb = node.info("redis_version").starts_with("6.") ? "unsubscribe" : "sunsubscribe";
  EXPECT_EQ(acl_advice(node, {'-' + verb}), "Allow +" + verb);
}

}  // namespace
}  // namespace redislock::testing
