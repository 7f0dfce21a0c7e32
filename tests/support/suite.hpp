// What most suites need: fixtures, assertions on errors, and short questions to a server.
//
//   using Example = OneServer;
//
//   TEST_F(Example, TimesOut) {
//     const LockGuard holder{RedisLock{rival, "name"}};
//     EXPECT_FAILS(LockGuard(RedisLock(client, "name"), 1ms), Errc::timeout, "name");
//   }
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <ostream>
#include <redislock/client.hpp>
#include <redislock/error.hpp>
#include <redislock/guard.hpp>
#include <redislock/testing.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "net/script.hpp"
#include "support/eventually.hpp"
#include "support/proxy.hpp"

/// Expects `expression` to throw an `Error` with a code, whose message has each of the words that follow.
/// Commas in `expression` must be inside parentheses.
#define EXPECT_FAILS(expression, ...) \
  EXPECT_TRUE(::redislock::testing::fails([&] { static_cast<void>(expression); }, {__VA_ARGS__}))

namespace redislock {

void PrintTo(Release outcome, std::ostream* out);
void PrintTo(Errc code, std::ostream* out);
void PrintTo(const Duration& span, std::ostream* out);

}  // namespace redislock

namespace redislock::testing {

using namespace std::chrono_literals;

/// A server, and two clients that stand for two processes.
class OneServer : public ::testing::Test {
 protected:
  Server server;
  Client client{server.url()};
  Client rival{server.url()};
};

/// The same, but `client` goes through a proxy. `rival` does not.
class ProxiedServer : public ::testing::Test {
 protected:
  Server server;
  Proxy proxy{server};
  Client client{proxy.url()};
  Client rival{server.url()};
};

struct ExpectedError {
  template <class... Words>
  ExpectedError(Errc expected, const Words&... parts) : code{expected}, words{std::string{parts}...} {}

  Errc code;
  std::vector<std::string> words;
};

::testing::AssertionResult fails(const std::function<void()>& call, const ExpectedError& expected);

bool exists(const Server& server, const std::string& key);
/// PTTL: negative if there is no such key, or it never expires.
std::chrono::milliseconds time_to_live(const Server& server, const std::string& key);
/// Every key, sorted.
std::vector<std::string> keys(const Server& server);

/// Matches one of the library's scripts, whether it is sent by hash or as source.
CommandMatcher is_script(const net::Script& script);

/// Waits until Redis has exactly `count` waiters queued for `name`.
[[nodiscard]] bool has_waiters(const Client& client, std::string_view name, std::size_t count);

/// Matches the last command with which a client vets a new connection.
bool ends_vetting(const Command& command);

/// Waits until the one client of `proxy` has made all its connections, which it does in the background.
[[nodiscard]] bool is_fully_connected(const Proxy& proxy);

/// Waits for a token such as `LockGuard::lost()`.
[[nodiscard]] bool fires(const std::stop_token& token, std::chrono::nanoseconds timeout = default_timeout);

/// A blocking acquisition on a thread of its own. Destroying it cancels the wait.
class Contender {
 public:
  explicit Contender(const Lockable& lock, Duration wait = forever);

  [[nodiscard]] bool finishes(std::chrono::nanoseconds timeout = default_timeout) const;
  [[nodiscard]] bool waiting() const { return !finishes({}); }
  void cancel() { thread_.request_stop(); }
  /// The guard, or what the acquisition threw. Throws if it is still waiting after `timeout`.
  LockGuard get(std::chrono::nanoseconds timeout = default_timeout);

 private:
  std::future<LockGuard> result_;
  std::jthread thread_;
};

class Stopwatch {
 public:
  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace redislock::testing
