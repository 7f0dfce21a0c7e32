// Processes that die, freeze, fork, exit or see their clock jump, and what the library may do to its host.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <redislock/redislock.hpp>
#include <set>
#include <sstream>

#include "support/handled.hpp"
#include "support/primitives.hpp"
#include "support/suite.hpp"
#include "support/wall_clock.hpp"

namespace redislock::testing {
namespace {

using ::testing::IsEmpty;

#ifdef __has_feature
constexpr bool threads_may_start_after_fork = !__has_feature(thread_sanitizer);
#else
constexpr bool threads_may_start_after_fork = true;
#endif

/// The same in every process of the machine.
std::int64_t monotonic_now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

/// The numbers in a folder of /proc/self.
std::set<int> numbers_in(const std::string& folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/" + folder}) {
    numbers.insert(std::stoi(entry.path().filename()));
  }
  return numbers;
}

/// Reports "start end token" for each stretch of work at whose end it still held the lock.
int work_for_ever(const Arguments& arguments) {
  const RedisLock lock{Client{arguments.at(0)}, "name", {.lease = 600ms}};
  for (std::error_code error;;) {
    const LockGuard guard{lock, error};
    const std::int64_t start = monotonic_now();
    const std::uint64_t token = guard.fencing_token(error);
    std::this_thread::sleep_for(10ms);
    const std::int64_t end = monotonic_now();
    if (error || !guard.held()) continue;
    tell_parent(std::to_string(start) + ' ' + std::to_string(end) + ' ' + std::to_string(token));
  }
}
const ChildProgram worker{"lock_worker", work_for_ever};

using Processes = OneServer;

TEST_F(Processes, AKilledHolderKeepsOthersOutOnlyForItsLease) {
  Holding doomed{"lock", {server.url()}, 1500ms};
  ASSERT_TRUE(doomed.holds());
  Contender waiter{RedisLock{client, "name"}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  doomed.kill();
  EXPECT_LE(time_left_to_child(server), 1500ms);
  EXPECT_TRUE(waiter.get().held());
}

TEST_F(Processes, AHolderFrozenPastItsLeaseCannotTouchItsSuccessor) {
  Holding frozen{"lock", {server.url()}, 1s};
  ASSERT_TRUE(frozen.holds());
  frozen.pause();
  LockGuard successor{RedisLock{client, "name", {.watchdog = false}}, default_timeout};
  successor.extend(1h);
  const std::string token = server.command({"GET", "name"}).text;

  frozen.resume();
  EXPECT_EQ(frozen.release(), Release::lost);
  EXPECT_EQ(server.command({"GET", "name"}).text, token);
  EXPECT_GT(time_to_live(server, "name"), 59min);
}

TEST_F(Processes, AHolderFrozenUntilItsSuccessorHasGoneDoesNotBringTheKeyBack) {
  Holding frozen{"lock", {server.url()}, 1s};
  ASSERT_TRUE(frozen.holds());
  frozen.pause();
  EXPECT_TRUE(RedisLock(client, "name").try_acquire(default_timeout));
  frozen.resume();
  EXPECT_EQ(frozen.release(), Release::lost);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Processes, HoldsNeverOverlapWhileHoldersAreKilledAndFrozen) {
  struct Stretch {
    std::int64_t end;
    std::uint64_t token;
  };
  std::map<std::int64_t, Stretch> stretches;
  std::deque<Child> workers;
  const auto collect = [&] {
    for (Child& process : workers) {
      while (const auto line = process.try_read_line(1ms)) {
        std::int64_t start = 0;
        Stretch stretch{};
        std::istringstream{*line} >> start >> stretch.end >> stretch.token;
        stretches.emplace(start, stretch);
      }
    }
    return stretches.size();
  };
  const auto work_goes_on = [&] {
    const std::size_t before = collect();
    return eventually([&] { return collect() > before + 5; }, 20s);
  };

  for (int i = 0; i < 5; ++i) workers.emplace_back(worker, Arguments{server.url()});
  for (int round = 0; round < 6; ++round) {
    ASSERT_TRUE(work_goes_on());
    std::vector<Holder> holders;
    ASSERT_TRUE(eventually([&] { return !(holders = rival.inspect("name").holders).empty(); }));
    Child& victim = *std::find_if(workers.begin(), workers.end(),
                                  [&](const Child& process) { return process.pid() == holders[0].pid; });
    round % 2 == 0 ? victim.pause() : victim.kill();
    ASSERT_TRUE(work_goes_on());
    victim.resume();
  }

  Stretch previous{};
  for (const auto& [start, stretch] : stretches) {
    EXPECT_GT(start, previous.end);
    EXPECT_GT(stretch.token, previous.token);
    previous = stretch;
  }
}

/// Holds a lock and forks. Its child tries the inherited handles, and leaves through all their destructors.
int fork_while_holding(const Arguments& arguments) {
  std::atomic<int> names_grouped = 0;
  ClientOptions options;
  options.metrics.group = [&](std::string_view) { return std::to_string(++names_grouped); };
  const Client client{arguments.at(0), options};
  const LockGuard group{MultiLock{client, {"x", "y"}}};
  const RedisLock lock{client, "name", {.lease = 1500ms, .reentrant = true}};
  LockGuard guard{lock};
  const LockGuard untouched{RedisLock{client, "untouched"}};

  // A thread that is still connecting could leave AddressSanitizer's allocator locked in the child.
  std::this_thread::sleep_for(200ms);
  if (const pid_t child = ::fork(); child != 0) {
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_FALSE(fires(guard.lost(), 2s));
    EXPECT_EQ(guard.release(), Release::released);
    EXPECT_GT(untouched.fencing_token(), 0U);
  } else {
    EXPECT_FALSE(guard.held());
    EXPECT_EQ(lock.hold_count(), 0U);
    EXPECT_TRUE(group.lost().stop_requested());
    names_grouped = 0;
    EXPECT_FAILS(MultiLock(client, {"y", "z"}).try_acquire(), Errc::forked);
    EXPECT_EQ(names_grouped, 0) << "the metrics have a mutex, which may be locked for good";
    EXPECT_FAILS(lock.try_acquire(), Errc::forked);
    EXPECT_FAILS(client.inspect("name"), Errc::forked);
    EXPECT_FAILS(guard.extend(1s), Errc::forked);
    EXPECT_EQ(guard.release(), Release::lost);
    client.close();
    if (threads_may_start_after_fork) {
      EXPECT_EQ(start_acquire(lock).get().error, Errc::forked);
      const Client own{arguments.at(0)};
      EXPECT_FALSE(RedisLock(own, "name", {.reentrant = true}).try_acquire());
      EXPECT_TRUE(RedisLock(own, "other").try_acquire());
    }
  }
  return ::testing::Test::HasFailure() ? 1 : 0;
}
const ChildProgram forker{"forker", fork_while_holding};

TEST_F(Processes, AForkedChildOwnsAndReleasesNothing) {
  // A child cannot free what its parent's other threads were using.
  Child process{forker, {server.url()}, {"ASAN_OPTIONS=detect_leaks=0"}};
  EXPECT_EQ(process.wait(30s), 0);
}

int hold_in_statics(const Arguments& arguments) {
  static LockGuard destroyed_last;
  static const Client client{arguments.at(0)};
  static const RedisLock lock{client, "kept"};
  lock.lock();
  destroyed_last = LockGuard{RedisLock{client, "name"}};
  return destroyed_last.held() ? 0 : 1;
}
const ChildProgram with_statics{"with_statics", hold_in_statics};

TEST_F(Processes, StaticHandlesReleaseAtExit) {
  EXPECT_EQ(Child(with_statics, {server.url()}).wait(), 0);
  EXPECT_THAT(keys(server), IsEmpty());
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

using Host = OneServer;

TEST_F(Host, GetsNoSignalNoHandlerAndNoOutputWhenTheServerDies) {
  std::signal(SIGPIPE, SIG_DFL);
  const auto handlers = signal_handlers();
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  std::vector<ServerOptions> kinds(1);
  if (REDISLOCK_WITH_TLS) kinds.push_back({.tls = Certificates{}});
  for (const ServerOptions& options : kinds) {
    Server doomed{options};
    const Client writer{doomed.url()};
    std::vector<LockGuard> guards;
    for (int i = 0; i < 20; ++i)
      guards.emplace_back(RedisLock{writer, std::string(4000, 'n') + std::to_string(i)});
    doomed.kill();
    for (LockGuard& guard : guards) EXPECT_EQ(guard.release(), Release::unconfirmed);
    EXPECT_FAILS(RedisLock(writer, "name").try_acquire(), Errc::unavailable);
  }
  const std::string errors = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + errors, "");
  EXPECT_EQ(signal_handlers(), handlers);
}

TEST_F(Host, ThreadsAndDescriptorsAreFewCloseOnExecAndGoWithTheClient) {
  constexpr std::size_t locks = 500;
  for (std::size_t i = 0; i < locks; ++i) server.command({"SET", "busy:" + std::to_string(i), "another"});
  const std::set<int> threads = numbers_in("task");
  const std::set<int> descriptors = numbers_in("fd");
  {
    const Client used{server.url()};
    std::vector<LockGuard> guards;
    std::vector<Handled<Acquired>> waiters;
    for (std::size_t i = 0; i < locks; ++i) {
      guards.emplace_back(RedisLock{used, std::to_string(i)});
      EXPECT_FALSE(guards.back().lost().stop_requested());
      waiters.push_back(start_acquire(RedisLock{used, "busy:" + std::to_string(i)}, forever));
    }
    ASSERT_TRUE(eventually([&] { return server.info("pubsub_channels") == "1"; }));
    EXPECT_LT(numbers_in("task").size(), threads.size() + 16);
    EXPECT_LT(numbers_in("fd").size(), descriptors.size() + 24);
    for (const int descriptor : numbers_in("fd")) {
      EXPECT_TRUE(descriptors.contains(descriptor) || ::fcntl(descriptor, F_GETFD) != 0) << descriptor;
    }
  }
  EXPECT_TRUE(eventually([&] { return numbers_in("task").size() <= threads.size(); }));
  EXPECT_EQ(numbers_in("fd").size(), descriptors.size());
}

using Shutdown = ProxiedServer;

TEST_F(Shutdown, AGuardIsRenewedAfterItsClientWasClosedAndDestroyed) {
  std::optional<Client> brief{std::in_place, server.url()};
  LockGuard guard{RedisLock{*brief, "name", {.lease = 1500ms}}};
  brief->close();
  brief.reset();
  EXPECT_FALSE(RedisLock(rival, "name").try_acquire(2s));
  EXPECT_EQ(guard.release(), Release::released);
}

TEST_F(Shutdown, WaitsForReleasesThatAreOnTheirWay) {
  std::optional<LockGuard> guard{std::in_place, RedisLock{Client{proxy.url()}, "name"}};
  proxy.delay(100ms);
  Handled<Release> released;
  guard->async_release(released.handler());
  guard.reset();
  EXPECT_FALSE(exists(server, "name"));
  EXPECT_EQ(released.get(), Release::released);
}

TEST_F(Shutdown, DoesNotBlockTheThreadThatDropsAnAsyncGuard) {
  std::optional<Client> brief{std::in_place, proxy.url(), ClientOptions{.command_timeout = 60s}};
  LockGuard last = start_acquire(RedisLock{*brief, "name"}).get().guard;
  brief.reset();
  proxy.hold();
  const Stopwatch stopwatch;
  last = LockGuard{};
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
  proxy.pass();
  EXPECT_TRUE(eventually([&] { return !exists(server, "name") && proxy.open_connections() == 0; }));
}

/// Exits with one async guard just destroyed and another in a static, each the last handle of its client.
int exit_after_async_guards(const Arguments& arguments) {
  const auto take = [&](const char* name) {
    const RedisLock lock{Client{arguments.at(0), {.command_timeout = 60s}}, name};
    return start_acquire(lock, forever).get().guard;
  };
  static const LockGuard lasting = take("static");
  return lasting.held() && take("local").held() ? 0 : 1;
}
const ChildProgram hasty{"hasty", exit_after_async_guards};

TEST_F(Shutdown, InTheBackgroundIsAwaitedAtExit) {
  proxy.delay(20ms);  // the release takes two round trips, as its script is not loaded yet
  EXPECT_EQ(Child(hasty, {proxy.url()}).wait(), 0);
  EXPECT_THAT(keys(server), IsEmpty());
}

TEST_F(Shutdown, NeitherSendsNorAwaitsAnAcquireThatHadNoConnectionYet) {
  // The first connection finds the primary, and the second is for requests.
  for (const int stuck_at : {1, 2}) {
    const Trap trap = proxy.once(Fault::hold_reply, [stuck_at, seen = 0](const Command& command) mutable {
      return command[0] == "INFO" && ++seen == stuck_at;
    });
    std::optional<Client> slow{std::in_place, proxy.url(),
                               ClientOptions{.connect_timeout = 10min, .command_timeout = 10min}};
    Handled<Acquired> pending = start_acquire(RedisLock{*slow, "name"}, forever);
    ASSERT_TRUE(trap.wait());
    const std::future<void> gone = std::async(std::launch::async, [&] { slow.reset(); });
    EXPECT_EQ(gone.wait_for(default_timeout), std::future_status::ready);
    proxy.pass();
    EXPECT_EQ(pending.get().error, Errc::closed);
  }
  EXPECT_EQ(proxy.count(mentions("name")), 0U);
}

TEST_F(Shutdown, IsBoundedWhenTheServerHangs) {
  const Stopwatch stopwatch;
  {
    const Client doomed{proxy.url(), {.connect_timeout = 60s, .command_timeout = 500ms}};
    const LockGuard guard{RedisLock{doomed, "name", {.lease = 10min}}, 5s};
    proxy.hold();
  }
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
}

TEST_F(Shutdown, MayComeFromAHandler) {
  auto last = std::make_unique<Client>(proxy.url());
  std::promise<void> started;
  std::atomic<bool> destroyed = false;
  RedisLock{*last, "name"}.async_acquire(5s,
                                         [&, go = started.get_future()](std::error_code, LockGuard guard) {
                                           go.wait();
                                           last.reset();
                                           guard = LockGuard{};
                                           destroyed = true;
                                         });
  started.set_value();
  EXPECT_TRUE(eventually([&] { return destroyed && proxy.open_connections() == 0; }));
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(Shutdown, MayComeFromALossCallback) {
  LockGuard guard{RedisLock{Client{proxy.url()}, "name", {.lease = 500ms, .watchdog = false}}, 5s};
  std::atomic<bool> destroyed = false;
  const std::stop_callback on_loss{guard.lost(), [&] {
                                     guard = LockGuard{};
                                     destroyed = true;
                                   }};
  EXPECT_TRUE(eventually([&] { return destroyed && proxy.open_connections() == 0; }));
}

TEST_F(Shutdown, DestructorsThrowNothingWhileUnwindingWithTheKeyOrTheServerGone) {
  const auto unwind_after = [&](const std::function<void()>& fault) {
    const RedisLock lock{client, "standard"};
    const std::scoped_lock standard{lock};
    const LockGuard guard{RedisLock{client, "name"}};
    fault();
    throw std::logic_error{"the work failed"};
  };
  EXPECT_THROW(unwind_after([&] { server.command({"FLUSHALL"}); }), std::logic_error);
  const Stopwatch stopwatch;
  EXPECT_THROW(unwind_after([&] { server.stop(); }), std::logic_error);
  EXPECT_LT(stopwatch.elapsed(), default_timeout);
}

/// Once it holds the lock, it answers each line with its time of day.
int hold_and_tell_the_time(const Arguments& arguments) {
  LockGuard guard{RedisLock{Client{arguments.at(0)}, "name", {.lease = 1500ms}}};
  while (hear_parent()) tell_parent(std::to_string(std::time(nullptr)));
  return guard.release() == Release::released ? 0 : 1;
}
const ChildProgram timekeeper{"timekeeper", hold_and_tell_the_time};

TEST_F(Processes, JumpsOfAClientsClockChangeNothing) {
  WallClock clock;
  LockGuard holder{RedisLock{rival, "name"}};
  clock.shift(-1h);
  Child skewed{timekeeper, {server.url()}, clock.environment()};
  ASSERT_TRUE(has_waiters(rival, "name", 1));
  clock.shift(1h);
  holder.release();

  for (const std::chrono::seconds offset : {-1h, 1h}) {
    clock.shift(offset);
    skewed.write_line("time");
    EXPECT_LT(std::abs(std::stoll(skewed.read_line()) - std::time(nullptr) - offset.count()), 60);
    EXPECT_FALSE(RedisLock(rival, "name").try_acquire(1700ms));
  }
  skewed.close_input();
  EXPECT_EQ(skewed.wait(), 0);
}

class ServerClockJump : public ::testing::Test {
 protected:
  WallClock clock;
  Server server{{.environment = clock.environment()}};
  Client client{server.url()};
  Client rival{server.url()};
};

TEST_F(ServerClockJump, ForwardIsALossAtTheNextRenewal) {
  LockGuard guard{RedisLock{client, "name", {.lease = 6s}}};
  clock.shift(1h);
  EXPECT_TRUE(fires(guard.lost(), 5s));
  EXPECT_EQ(guard.release(), Release::lost);
}

TEST_F(ServerClockJump, BackwardKeepsHoldsWaitersAndRisingTokens) {
  LockGuard holder{RedisLock{rival, "name"}};
  const std::uint64_t before = holder.fencing_token();
  Contender waiter{RedisLock{client, "name"}};
  ASSERT_TRUE(has_waiters(rival, "name", 1));

  clock.shift(-1h);
  EXPECT_FALSE(waiter.finishes(100ms));
  EXPECT_EQ(holder.release(), Release::released);
  const LockGuard granted = waiter.get();
  EXPECT_LE(granted.remaining(), 30s);
  EXPECT_GT(granted.fencing_token(), before);
}

}  // namespace
}  // namespace redislock::testing
