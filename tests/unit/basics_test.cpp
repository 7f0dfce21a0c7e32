#include <gtest/gtest.h>
#include <pthread.h>

#include <csignal>
#include <redislock/error.hpp>
#include <set>

#include "support/busy_wait.hpp"
#include "support/text.hpp"
#include "support/thread.hpp"

namespace redislock {
namespace {

TEST(BusyWait, IsRareWhileItFailsAndReturnsOnceItPays) {
  BusyWait busy_wait{40us, 1.0 / 8};
  // Of 10,000 calls, how many look out, if each `nth` that does so sees no reply.
  const auto tries = [&](int nth) {
    int count = 0;
    for (int call = 0; call < 10'000; ++call) {
      if (!busy_wait.pays()) continue;
      ++count;
      busy_wait.until([&] { return count % nth != 0; });
    }
    return count;
  };
  EXPECT_LT(tries(1), 50);
  EXPECT_LT(tries(4), 300);
  EXPECT_GT(tries(100), 9500);
}

TEST(Text, PrintableKeepsLettersAndEscapesWhatCouldForgeALine) {
  EXPECT_EQ(printable("order:42 é 注文 🔒"), "order:42 é 注文 🔒");
  EXPECT_EQ(printable({"a\0\r\n\t\x1b\x7f\\n", 9}), R"(a\x00\r\n\t\x1b\x7f\\n)");
  EXPECT_EQ(printable("\xc2\x9b \xe2\x80\xa8"), R"(\xc2\x9b \xe2\x80\xa8)");
}

TEST(Text, PrintableEscapesInvalidUtf8) {
  EXPECT_EQ(printable("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80"), R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80)");
  EXPECT_EQ(printable("\xff\xe6\xb3x\xe6"), R"(\xff\xe6\xb3x\xe6)");
}

TEST(Text, AnIntegerIsTheWholeText) {
  EXPECT_EQ(to_integer("-9223372036854775808"), INT64_MIN);
  for (const char* text : {"", "1 ", " 1", "+1", "1.0", "0x1", "9223372036854775808"}) {
    EXPECT_EQ(to_integer(text), std::nullopt) << text;
  }
}

TEST(Text, TakesWordsUntilNoneIsLeft) {
  std::string_view text = "a,,b c";
  for (const char* word : {"a", "", "b c", ""}) EXPECT_EQ(take_word(text, ','), word);
}

bool is_blocked(int signal) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

TEST(LibraryThread, LeavesSignalsToTheHost) {
  const bool blocked_before = is_blocked(SIGTERM);
  bool marked = false;
  start_thread("a-name-that-is-too-long-for-linux", [&](const std::stop_token&) {
    marked = on_library_thread();
    for (const int signal : {SIGTERM, SIGINT, SIGPIPE, SIGCHLD}) EXPECT_TRUE(is_blocked(signal)) << signal;
    EXPECT_FALSE(is_blocked(SIGSEGV));
  }).join();
  EXPECT_TRUE(marked);
  EXPECT_FALSE(on_library_thread());
  EXPECT_EQ(is_blocked(SIGTERM), blocked_before);
}

TEST(ErrorCategory, DescribesEachCodeAndMatchesTheStandardConditions) {
  std::set<std::string> messages{error_category().message(0)};
  for (int code = 1; code <= static_cast<int>(Errc::overloaded); ++code) {
    EXPECT_TRUE(messages.insert(error_category().message(code)).second) << code;
  }
  EXPECT_EQ(make_error_code(Errc::timeout), std::errc::timed_out);
  EXPECT_EQ(make_error_code(Errc::cancelled), std::errc::operation_canceled);
  EXPECT_NE(make_error_code(Errc::unavailable), std::errc::timed_out);
}

}  // namespace
}  // namespace redislock
