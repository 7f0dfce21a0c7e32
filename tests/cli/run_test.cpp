#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <redislock/read_write_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <redislock/semaphore.hpp>
#include <sstream>

#include "tool.hpp"

namespace redislock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// A shell script that prints the ids of its processes: the parent, itself, a child, and an orphan that has
/// left the session. They end by themselves if a test fails.
const std::string family = R"sh(
  sleep 100 & child=$!
  orphan=$(setsid sleep 100 >/dev/null 2>&1 & echo $!)
  echo $PPID $$ $child $orphan ready
  wait)sh";
const std::string deaf_family = "trap '' TERM;" + family;

struct Family {
  explicit Family(const Program& program) {
    if (!program.prints("ready")) throw std::runtime_error{"the command did not start: " + program.output()};
    std::istringstream{program.output()} >> keeper >> members[0] >> members[1] >> members[2];
  }

  static bool runs(pid_t process) {
    std::string state;
    std::ifstream stat{"/proc/" + std::to_string(process) + "/stat"};
    return stat >> state >> state >> state && state != "Z";
  }

  bool gone() const { return std::ranges::none_of(members, runs); }
  bool goes() const {
    return eventually([this] { return gone(); });
  }

  pid_t keeper{};
  std::array<pid_t, 3> members{};
};

class CliRun : public Tool {
 protected:
  /// `redislock run OPTIONS... name -- sh -c SCRIPT`
  static Words shell(const std::string& script, Words options = {}) {
    options.insert(options.begin(), "run");
    options.insert(options.end(), {"name", "--", "sh", "-c", script});
    return options;
  }
};

TEST_F(CliRun, HoldsTheLockPastItsLeaseUntilTheCommandEnds) {
  Program program = start(shell("echo ready; read line; echo got $line; exit 7", {"--lease", "1.5s"}));
  ASSERT_TRUE(program.prints("ready"));
  const Holder holder = client.inspect("name").holders.at(0);
  EXPECT_EQ(holder.pid, program.process().pid());
  EXPECT_EQ(holder.label, "sh");
  EXPECT_LE(holder.time_left, Duration{2s});
  EXPECT_FALSE(RedisLock(client, "name").try_acquire(2500ms));

  program.finish_input("input\n");
  EXPECT_EQ(program.wait(), 7);
  EXPECT_EQ(program.output(), "ready\ngot input\n");
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(CliRun, GivesTheCommandARisingFencingToken) {
  const std::uint64_t before = LockGuard{RedisLock{client, "name"}}.fencing_token();
  const std::uint64_t given =
      std::stoull(finish({"run", "name", "--", "printenv", "REDISLOCK_FENCING_TOKEN"}).output);
  EXPECT_GT(given, before);
  EXPECT_LT(given, LockGuard{RedisLock(client, "name")}.fencing_token());
}

TEST_F(CliRun, PassesWordsOnUntouched) {
  const Outcome outcome = finish({"run", "list", "--", "printf", "<%s>", "$HOME; `id`", "*", "[a,b]", "",
                                  "--", "--help", "--wait", "top"});
  EXPECT_EQ(outcome.output, "<$HOME; `id`><*><[a,b]><><--><--help><--wait><top>");
  EXPECT_TRUE(ends({"run", "--name=-x", "--", tool_path, "list"}, 0, "\n-x "));
}

TEST_F(CliRun, LeavesTheCommandNoDescriptorAndNoBlockedSignal) {
  const auto seen_by = [&](const Words& command) {
    Program direct{command};
    direct.wait();
    Words arguments{"run", "name", "--"};
    arguments.insert(arguments.end(), command.begin(), command.end());
    EXPECT_EQ(finish(arguments).output, direct.output());
  };
  seen_by({"ls", "/proc/self/fd"});
  seen_by({"grep", "SigBlk", "/proc/self/status"});
}

TEST_F(CliRun, ReportsACommandThatCannotRunOrIsKilledAsAShellWould) {
  EXPECT_TRUE(ends({"run", "name", "--", "no such program"}, 127, "no such program"));
  EXPECT_TRUE(ends({"run", "name", "--", "/dev/null"}, 126, "/dev/null"));
  EXPECT_TRUE(ends(shell("kill -KILL $$"), 128 + SIGKILL));
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(CliRun, WaitsItsTurnOrExitsWith75) {
  LockGuard guard{RedisLock{client, "name"}};
  for (const char* wait : {"0s", "50ms"}) {
    const Outcome outcome = finish(shell("echo STARTED", {"--wait", wait}));
    EXPECT_EQ(outcome.status, 75);
    EXPECT_THAT(outcome.output, Not(HasSubstr("STARTED")));
  }
  Program program = start(shell("echo STARTED", {"--wait", "forever"}));
  ASSERT_TRUE(has_waiters(client, "name", 1));
  EXPECT_THAT(program.output(), IsEmpty());
  guard.release();
  EXPECT_EQ(program.wait(), 0);
  EXPECT_EQ(program.output(), "STARTED\n");
}

TEST_F(CliRun, TellsTheTroublesOfTheServerApartAndRunsNothing) {
  const auto expect_refusal = [&](int status, Words options) {
    options.insert(options.end(), {"--wait", "100ms"});
    const Outcome outcome = finish(shell("echo STARTED", options));
    EXPECT_EQ(outcome.status, status) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr(server.address()));
    EXPECT_THAT(outcome.output, Not(::testing::AnyOf(HasSubstr("STARTED"), HasSubstr("hunter2"))));
  };
  server.command({"RPUSH", "name", "data"});
  expect_refusal(65, {"--shared"});
  expect_refusal(77, {"--url", "redis://app:hunter2@" + server.address()});
  server.pipeline(
      {{"CONFIG", "SET", "maxmemory", "64mb"}, {"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"}});
  expect_refusal(78, {});
  server.kill();
  expect_refusal(69, {});
}

TEST_F(CliRun, PassesSignalsOnAndHoldsTheLockWhileTheCommandWindsUp) {
  Program program = start(shell(R"(
    for signal in HUP INT QUIT USR1 USR2; do trap "echo $signal" $signal; done
    trap 'echo TERM; read line; exit 3' TERM
    echo ready
    while :; do sleep 0.01; done)"));
  ASSERT_TRUE(program.prints("ready"));
  for (const auto& [number, name] : std::map<int, std::string>{{SIGHUP, "HUP"},
                                                               {SIGINT, "INT"},
                                                               {SIGQUIT, "QUIT"},
                                                               {SIGUSR1, "USR1"},
                                                               {SIGUSR2, "USR2"},
                                                               {SIGTERM, "TERM"}}) {
    program.process().signal(number);
    ASSERT_TRUE(program.prints(name)) << name;
  }
  EXPECT_TRUE(exists(server, "name"));
  program.finish_input();
  EXPECT_EQ(program.wait(), 3);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(CliRun, UnderNohupNeitherItNorTheCommandMindsAHangUp) {
  LockGuard guard{RedisLock{client, "name"}};
  Program program = start(shell("kill -HUP $$; echo survived"), {"nohup"});
  ASSERT_TRUE(has_waiters(client, "name", 1));
  program.process().signal(SIGHUP);
  guard.release();
  EXPECT_EQ(program.wait(), 0);
  EXPECT_EQ(program.output(), "survived\n");
}

TEST_F(CliRun, ASignalEndsTheWaitAndLeavesTheQueue) {
  const LockGuard guard{RedisLock{client, "name"}};
  Program program = start(shell("echo STARTED", {"--wait", "1h"}));
  ASSERT_TRUE(has_waiters(client, "name", 1));
  program.process().signal(SIGTERM);
  EXPECT_EQ(program.wait(), 128 + SIGTERM);
  EXPECT_THAT(program.output(), IsEmpty());
  EXPECT_THAT(client.inspect("name").waiters, IsEmpty());
}

TEST_F(CliRun, StopsWhatAnInterruptedCommandLeavesBehind) {
  Program program = start(shell(family));
  const Family processes{program};
  program.process().signal(SIGTERM);
  EXPECT_EQ(program.wait(), 128 + SIGTERM);
  EXPECT_TRUE(processes.gone());
}

TEST_F(CliRun, LeavesAloneWhatAFinishedCommandHasStarted) {
  Program program = start(shell("exec 3<&0; (read line <&3; echo still here) &"));
  EXPECT_EQ(program.wait(), 0);
  program.finish_input();
  EXPECT_TRUE(program.prints("still here"));
}

TEST_F(CliRun, StopsTheCommandAndItsChildrenWhenTheLockIsLost) {
  Program program =
      start(shell("trap 'echo winding up; exit 0' TERM;" + family, {"--lease", "1.5s", "--grace", "1m"}));
  const Family processes{program};
  server.command({"SET", "name", "another holder"});
  EXPECT_EQ(program.wait(), 74);
  EXPECT_THAT(program.output(),
              ::testing::AllOf(HasSubstr("winding up"), HasSubstr("lost (Redis no longer has it)")));
  EXPECT_TRUE(processes.gone());
  EXPECT_EQ(server.command({"GET", "name"}).text, "another holder");
}

TEST_F(CliRun, KillsACommandThatWillNotStopWhenRedisHangs) {
  url += "?command_timeout=1s&outage_timeout=1s";
  Program program = start(shell(deaf_family, {"--lease", "1.5s", "--grace", "50ms"}));
  const Family processes{program};
  server.pause();
  EXPECT_EQ(program.wait(), 74);
  EXPECT_TRUE(processes.gone());
}

TEST_F(CliRun, StopsTheCommandAtTheEndOfTheLongestHold) {
  EXPECT_TRUE(ends({"run", "--max-hold", "500ms", "name", "--", "sleep", "100"}, 74,
                   "(it has been held for max_hold), so the command was stopped"));
}

TEST_F(CliRun, ReportsALossThatOnlyTheReleaseFinds) {
  EXPECT_TRUE(ends({"run", "name", "--", tool_path, "unlock", "--force", "name"}, 74, "exited with 0"));
}

TEST_F(CliRun, StopsTheCommandAtOnceWhenItIsKilledItself) {
  Program program = start(shell(family, {"--lease", "1m"}));
  const Family processes{program};
  program.process().kill();
  EXPECT_TRUE(processes.goes());
  EXPECT_TRUE(eventually([&] { return !Family::runs(processes.keeper); }));
}

TEST_F(CliRun, OnceKilledGivesTheCommandNoGraceBeyondTheLease) {
  Program program = start(shell(deaf_family, {"--lease", "1.5s", "--grace", "1m"}));
  const Family processes{program};
  ::kill(program.process().pid(), SIGKILL);
  EXPECT_TRUE(processes.goes());
}

TEST_F(CliRun, StopsEvenOrphansWhenItsWholeProcessGroupIsKilled) {
  Program program = start(shell(family));
  const Family processes{program};
  ASSERT_TRUE(eventually([&] {
    return ::getpgid(processes.keeper) != program.process().pid() &&
           ::getsid(processes.members[2]) != ::getsid(0);
  }));
  ::kill(-program.process().pid(), SIGKILL);
  EXPECT_TRUE(processes.goes());
}

TEST_F(CliRun, StopsTheCommandWhenItIsFrozenPastTheLease) {
  Program program = start(shell(family, {"--lease", "1.5s"}));
  const Family processes{program};
  program.process().pause();
  EXPECT_TRUE(processes.goes());
  program.process().signal(SIGCONT);
  EXPECT_EQ(program.wait(), 74);
}

TEST_F(CliRun, StopsTheCommandWhenItsKeeperIsKilled) {
  Program program = start(shell(family));
  const Family processes{program};
  ::kill(processes.keeper, SIGKILL);
  EXPECT_EQ(program.wait(), 71);
  EXPECT_TRUE(processes.gone());
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(CliRun, LetsTheCommandReadTheTerminalAndGetCtrlCOnce) {
  const std::string command = R"(
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("got", input("ready"), flush=True)
signal.sigwait([signal.SIGINT])
exit(9 if signal.sigtimedwait([signal.SIGINT], 0.3) else 5))";
  Program program = start({"run", "name", "--", "/usr/bin/python3", "-c", command}, on_terminal());
  ASSERT_TRUE(program.prints("ready")) << program.output();
  program.write("typed\n");
  ASSERT_TRUE(program.prints("got typed")) << program.output();
  program.write("\x03");
  EXPECT_EQ(program.wait(), 5);
  EXPECT_FALSE(exists(server, "name"));
}

TEST_F(CliRun, StopsWhatACommandLeavesBehindWhenItExitsOnAHangUp) {
  Program program = start(shell("trap 'exit 1' HUP;" + family));
  const Family processes{program};
  program.process().signal(SIGHUP);
  EXPECT_EQ(program.wait(), 1);
  EXPECT_TRUE(processes.gone());
}

TEST_F(CliRun, StopsWhatACommandLeavesBehindWhenItExitsOnCtrlCHoweverQuickly) {
  Program program = start(shell("trap 'exit 1' INT;" + family), on_terminal());
  const Family processes{program};
  const auto tool = static_cast<pid_t>(client.inspect("name").holders.at(0).pid);
  ASSERT_GT(tool, 0);
  ::kill(tool, SIGSTOP);  // so that the command is gone before the tool has seen the signal
  program.write("\x03");
  EXPECT_TRUE(eventually([&] { return !Family::runs(processes.members[0]); }));
  ::kill(tool, SIGCONT);
  EXPECT_EQ(program.wait(), 1);
  EXPECT_TRUE(processes.gone());
}

TEST_F(CliRun, PassesCtrlCOnToACommandThatHasLeftItsProcessGroup) {
  const std::string command = R"(
import os, signal
os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
exit(5 if signal.sigtimedwait([signal.SIGINT], 10) else 9))";
  Program program = start({"run", "name", "--", "/usr/bin/python3", "-c", command}, on_terminal());
  ASSERT_TRUE(program.prints("ready")) << program.output();
  program.write("\x03");
  EXPECT_EQ(program.wait(), 5);
}

TEST_F(CliRun, SharesWithReadersAndNotWithAWriter) {
  const ReadWriteLock lock{client, "name"};
  LockGuard guard{lock.read()};
  EXPECT_TRUE(ends(shell("true", {"--shared", "--wait", "0s"}), 0));
  EXPECT_TRUE(ends(shell("true", {"--exclusive", "--wait", "0s"}), 75));
  guard.release();
  EXPECT_TRUE(ends(shell("true", {"--exclusive"}), 0));
  guard = LockGuard{lock.write()};
  EXPECT_TRUE(ends(shell("true", {"--shared", "--wait", "0s"}), 75));
}

TEST_F(CliRun, TakesPermitsOfASemaphore) {
  const LockGuard guard{Semaphore{client, "name", 3}};
  EXPECT_TRUE(ends(shell("true", {"--semaphore", "3", "--permits", "2", "--wait", "0s"}), 0));
  EXPECT_TRUE(ends(shell("true", {"--semaphore", "3", "--permits", "3", "--wait", "0s"}), 75));
  EXPECT_TRUE(ends(shell("true", {"--semaphore", "4"}), 65, "limit"));
}

TEST_F(CliRun, RunsOncePerPeriodUnlessTheCommandFails) {
  const Words once{"--once-per", "876000h"};  // so that the test cannot straddle two
  EXPECT_TRUE(ends(shell("exit 3", once), 3));
  Program first = start(shell("echo ran; cat", once));
  ASSERT_TRUE(first.prints("ran"));
  Program second = start(shell("echo ran", once));
  ASSERT_TRUE(has_waiters(client, "name", 1));
  first.finish_input();
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  EXPECT_THAT(second.output(), IsEmpty());
  EXPECT_THAT(finish(shell("echo ran", once)).output, IsEmpty());
}

TEST_F(CliRun, RunsAgainInThePeriodOnceItsMarkerIsDeleted) {
  const Words once{"--once-per", "876000h"};
  EXPECT_TRUE(ends(shell("echo ran", once), 0, "ran"));
  EXPECT_TRUE(ends({"list", "name:period:*"}, 0, "name:period:0"));
  server.command({"DEL", "name:period:0"});
  EXPECT_TRUE(ends(shell("echo ran", once), 0, "ran"));
}

TEST_F(CliRun, RunsAgainAtTheNextTickThoughLessThanAPeriodHasPassed) {
  const auto next_tick = [] { return ceil<std::chrono::seconds>(std::chrono::system_clock::now()); };
  Program late = start(shell("echo ran; cat", {"--once-per", "1s"}));
  ASSERT_TRUE(late.prints("ran"));
  std::this_thread::sleep_until(next_tick());
  late.finish_input();
  EXPECT_EQ(late.wait(), 0);
  EXPECT_TRUE(ends(shell("echo ran", {"--once-per", "1s"}), 0, "ran"));
}

}  // namespace
}  // namespace redislock::testing
