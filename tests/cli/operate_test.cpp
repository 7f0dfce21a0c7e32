#include <gmock/gmock.h>
#include <unistd.h>

#include <redislock/redis_lock.hpp>
#include <redislock/semaphore.hpp>

#include "tool.hpp"

namespace redislock::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Cli : public Tool {
 protected:
  /// Has Python parse what the command prints as `it`, and returns the value of `expression`.
  std::string query(const Words& arguments, const std::string& expression) const {
    const Outcome outcome = finish(arguments);
    Program python{{"/usr/bin/python3", "-c",
                    "import json, sys; it = json.loads(sys.stdin.buffer.read().decode()); print(" +
                        expression + ", end='')"}};
    python.finish_input(outcome.output);
    EXPECT_EQ(python.wait(), 0) << outcome.output;
    return python.output();
  }

  const std::string pid = std::to_string(::getpid());
};

TEST_F(Cli, HelpHasExamplesAndNeedsNoServer) {
  url.clear();
  EXPECT_TRUE(ends({"--help"}, 0, "Examples:"));
  for (const std::string subcommand : {"run", "list", "show", "top", "unlock", "doctor"}) {
    EXPECT_TRUE(ends({subcommand, "--help"}, 0, "Examples:\n  redislock " + subcommand));
  }
  EXPECT_TRUE(ends({"--version"}, 0, "redislock 1."));
}

TEST_F(Cli, TakesTheServerFromTheFlagOrTheEnvironmentAndNeverGuesses) {
  EXPECT_TRUE(ends({"list", "--url", ""}, 64, "--url is empty"));
  url = "not a URL";
  EXPECT_TRUE(ends({"list"}, 64));
  EXPECT_TRUE(ends({"--url", server.url(), "list"}, 0));
  EXPECT_TRUE(ends({"list", "--url", server.url()}, 0));
  url.clear();
  EXPECT_TRUE(ends({"list"}, 64, "REDISLOCK_URL"));
}

TEST_F(Cli, RefusesBadUsageAndNamesTheCause) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "say what to do"},
      {{"frobnicate"}, "frobnicate"},
      {{"show"}, "NAME"},
      {{"show", ""}, "NAME"},
      {{"run", "name"}, "no command"},
      {{"run", "name", "echo"}, "put -- before"},
      {{"run", "--", "echo", "word"}, "NAME"},
      {{"run", "--wait", "10", "name", "--", "true"}, "no unit"},
      {{"run", "--wait", "soon", "name", "--", "true"}, "--wait"},
      {{"run", "--lease", "0s", "name", "--", "true"}, "--lease"},
      {{"run", "--semaphore", "0", "name", "--", "true"}, "--semaphore"},
      {{"run", "--permits", "2", "name", "--", "true"}, "--semaphore"},
      {{"run", "--shared", "--once-per", "1h", "name", "--", "true"}, "exclude each other"},
      {{"top", "--count", "99999999999999999999"}, "--count"},
      {{"unlock", "name"}, "--force"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_TRUE(ends(arguments, 64, cause)) << cause;
  EXPECT_EQ(server.info("cmdstat_set"), "");
}

TEST_F(Cli, ListsAndShowsHoldersAndWaiters) {
  EXPECT_EQ(finish({"list", "--json"}).output, "[]\n");
  const LockGuard order{RedisLock{client, "order:1", {.label = "checkout"}}};
  const LockGuard permits{Semaphore{client, "pool", 5}.permits(2)};
  const Contender waiter{RedisLock{rival, "order:1", {.label = "refund"}}};
  ASSERT_TRUE(has_waiters(client, "order:1", 1));

  EXPECT_THAT(finish({"list"}).output,
              AllOf(ContainsRegex("\norder:1 +lock +[^ ]+:" + pid + " .* 1 .*checkout\n"),
                    ContainsRegex("\npool +semaphore.2/5")));
  EXPECT_THAT(finish({"list", "order:*"}).output, Not(HasSubstr("pool")));
  EXPECT_THAT(finish({"show", "order:1"}).output, ContainsRegex("HOLDER.*checkout.*WAITER.*refund"));
  EXPECT_EQ(finish({"show", "--", "-x"}).output, "-x: free\n");

  EXPECT_EQ(
      query({"list", "--json"}, "[(o['name'], o['kind'], len(o['holders']), len(o['waiters'])) for o in it]"),
      "[('order:1', 'lock', 1, 1), ('pool', 'semaphore', 1, 0)]");
  EXPECT_EQ(
      query({"--json", "show", "order:1"},
            "it['holders'][0]['pid'], 0 < it['time_left'] <= 30, it['waiters'][0]['label'], it['limit']"),
      pid + " True refund None");
}

TEST_F(Cli, NoNameReachesTheTerminalRawOrBreaksTheJson) {
  const std::string odd = "a\"\\\n\x1b[2J\x7f\xc2\x9b é";
  const std::string binary = "b\xff\xed\xa0\x80";
  const LockGuard one{RedisLock{client, odd}};
  const LockGuard two{RedisLock{client, binary}};
  server.command({"RPUSH", "c" + odd, "data"});

  for (const Words& arguments : std::vector<Words>{{"list"},
                                                   {"list", "--json"},
                                                   {"show", odd},
                                                   {"top", "--count", "1"},
                                                   {"run", "--wait", "0s", odd, "--", "true"},
                                                   {"unlock", "--force", "c" + odd},
                                                   {"list", "*", odd}}) {
    const std::string output = finish(arguments).output;
    EXPECT_THAT(output, HasSubstr("é")) << arguments[0];
    EXPECT_EQ(output.find_first_of("\x1b\x7f\x9b\xff\xed"), output.npos) << output;
  }
  EXPECT_EQ(query({"list", "--json"}, "it[0]['name'].encode().hex(), it[1]['name_hex']"),
            "61225c0a1b5b324a7fc29b20c3a9 62ffeda080");
}

TEST_F(Cli, TopPutsTheLongestHoldAndTheLongestQueueFirst) {
  const LockGuard oldest{RedisLock{client, "z-oldest"}};
  std::this_thread::sleep_for(20ms);
  const LockGuard quiet{RedisLock{client, "a-quiet"}};
  const LockGuard crowded{RedisLock{client, "m-crowded"}};
  const Contender one{RedisLock{rival, "a-quiet"}};
  const Contender two{RedisLock{rival, "m-crowded", {.fair = true}}};
  const Contender three{RedisLock{rival, "m-crowded", {.fair = true}}};
  ASSERT_TRUE(has_waiters(client, "a-quiet", 1) && has_waiters(client, "m-crowded", 2));

  EXPECT_THAT(
      finish({"top", "--count", "1", "--rows", "1"}).output,
      AllOf(ContainsRegex("holds, of 3.*z-oldest.*queues, of 2.*m-crowded"), Not(HasSubstr("a-quiet"))));
  EXPECT_EQ(query({"top", "--json", "--count", "1", "--rows", "1"}, "[o['name'] for o in it]"),
            "['z-oldest', 'm-crowded']");
}

TEST_F(Cli, TopRedrawsOnATerminalAndOutlastsAnOutage) {
  Program top = start({"top", "--interval", "50ms"}, on_terminal());
  ASSERT_TRUE(top.prints("\x1b[H\x1b[JLongest holds, of 0")) << top.output();
  server.kill();
  ASSERT_TRUE(top.prints(server.address())) << top.output();
  server.restart();
  server.command({"SET", "newcomer", "token", "PX", "60000"});
  EXPECT_TRUE(top.prints("newcomer"));
}

TEST_F(Cli, UnlockSaysWhomItEvictedAndRefusesOtherData) {
  LockGuard guard{RedisLock{client, "name", {.label = "stuck job"}}};
  EXPECT_THAT(finish({"unlock", "--force", "name"}).output, ContainsRegex(':' + pid + " .*stuck job"));
  EXPECT_EQ(guard.release(), Release::lost);
  EXPECT_TRUE(ends({"unlock", "--force", "name"}, 0, "nobody"));
  guard = LockGuard{RedisLock{client, "name"}};
  EXPECT_EQ(query({"unlock", "--force", "--json", "name"}, "it[0]['pid']"), pid);

  server.command({"SET", "user:1", "alice"});
  EXPECT_TRUE(ends({"unlock", "--force", "user:1"}, 65, "user:1 is not a lock"));
  EXPECT_TRUE(ends({"show", "user:1"}, 0, "other data"));
  EXPECT_EQ(server.command({"GET", "user:1"}).text, "alice");
}

TEST_F(Cli, DoctorFailsOnlyForAProblem) {
  EXPECT_TRUE(ends({"doctor"}, 0, "Set appendonly"));
  server.pipeline(
      {{"CONFIG", "SET", "maxmemory", "64mb"}, {"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"}});
  EXPECT_TRUE(ends({"doctor"}, 1, "Set maxmemory-policy to noeviction"));
  EXPECT_EQ(query({"doctor", "--json"}, "[o['check'] for o in it if o['severity'] == 'problem']"),
            "['eviction']");
  EXPECT_TRUE(ends({"show", "name"}, 0));  // one can still look at such a server
}

TEST_F(Cli, DoctorExitsWith77WithoutThePassword) {
  server.command({"CONFIG", "SET", "requirepass", "secret"});
  EXPECT_TRUE(ends({"doctor"}, 77, "requires a password"));
}

TEST_F(Cli, DoesNotRepeatAMisplacedUrl) {
  const std::string with_password = "redis://:secret@" + server.address();
  for (const Words& arguments :
       std::vector<Words>{{"doctor", with_password}, {"list", "--ulr=" + with_password}}) {
    EXPECT_TRUE(ends(arguments, 64, "put --url before it"));
    EXPECT_FALSE(ends(arguments, 64, "secret"));
  }
}

TEST_F(Cli, ExitsWith69WithoutAServer) {
  server.kill();
  url += "?outage_timeout=100ms";
  for (const Words& arguments :
       std::vector<Words>{{"list"}, {"show", "name"}, {"top"}, {"unlock", "--force", "name"}, {"doctor"}}) {
    EXPECT_TRUE(ends(arguments, 69, server.address())) << arguments[0];
  }
}

TEST_F(Cli, FailsIfItsOutputCannotBeWritten) {
  Program program = start({"list"}, {"sh", "-c", "exec \"$@\" >/dev/full", "sh"});
  EXPECT_EQ(program.wait(), 71);
}

}  // namespace
}  // namespace redislock::testing
