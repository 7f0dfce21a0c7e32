#include "support/suite.hpp"

#include <algorithm>
#include <redislock/lockable.hpp>
#include <stdexcept>

namespace redislock {

void PrintTo(Release outcome, std::ostream* out) {
  *out << (outcome == Release::released ? "released" : outcome == Release::lost ? "lost" : "unconfirmed");
}

void PrintTo(Errc code, std::ostream* out) {
  *out << "redislock:" << static_cast<int>(code) << " (" << make_error_code(code).message() << ')';
}

void PrintTo(const Duration& span, std::ostream* out) {
  *out << std::chrono::duration<double, std::milli>{span}.count() << " ms";
}

}  // namespace redislock

namespace redislock::testing {

::testing::AssertionResult fails(const std::function<void()>& call, const ExpectedError& expected) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() != expected.code) {
      return ::testing::AssertionFailure()
             << "expected " << ::testing::PrintToString(expected.code) << ", got: " << message;
    }
    for (const std::string& word : expected.words) {
      if (message.find(word) == std::string::npos) {
        return ::testing::AssertionFailure() << '"' << word << "\" is not in: " << message;
      }
    }
    return ::testing::AssertionSuccess() << message;
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

bool exists(const Server& server, const std::string& key) {
  return server.command({"EXISTS", key}).integer == 1;
}

std::chrono::milliseconds time_to_live(const Server& server, const std::string& key) {
  return std::chrono::milliseconds{server.command({"PTTL", key}).integer};
}

std::vector<std::string> keys(const Server& server) {
  std::vector<std::string> names;
  for (const Reply& key : server.command({"KEYS", "*"}).elements) names.push_back(key.text);
  std::sort(names.begin(), names.end());
  return names;
}

CommandMatcher is_script(const net::Script& script) {
  return [script](const Command& command) {
    return command.size() > 1 && (command[1] == script.sha1 || command[1] == script.source);
  };
}

bool has_waiters(const Client& client, std::string_view name, std::size_t count) {
  return eventually([&] { return client.inspect(name).waiters.size() == count; });
}

bool ends_vetting(const Command& command) { return command.size() > 1 && command[1] == "return 1"; }

bool is_fully_connected(const Proxy& proxy) {
  return eventually(
      [&] { return proxy.count(ends_vetting) == 5 && proxy.count(is_command("SUBSCRIBE")) == 1; });
}

bool fires(const std::stop_token& token, std::chrono::nanoseconds timeout) {
  return eventually([&] { return token.stop_requested(); }, timeout);
}

Contender::Contender(const Lockable& lock, Duration wait) {
  std::packaged_task<LockGuard(std::stop_token)> task{[lock, wait](std::stop_token stop) {
    return LockGuard{lock, wait, std::move(stop)};
  }};
  result_ = task.get_future();
  thread_ = std::jthread{std::move(task)};
}

bool Contender::finishes(std::chrono::nanoseconds timeout) const {
  return result_.wait_for(timeout) == std::future_status::ready;
}

LockGuard Contender::get(std::chrono::nanoseconds timeout) {
  if (!finishes(timeout)) throw std::runtime_error{"the contender is still waiting"};
  // Joining first keeps the last owner of an exception on this thread, which ThreadSanitizer cannot see
  // through the uninstrumented standard library.
  thread_.join();
  return result_.get();
}

}  // namespace redislock::testing
