#pragma once

#include <chrono>
#include <thread>

namespace redislock::testing {

/// Long enough for anything that should happen at once, on a machine that is busy with other tests.
inline constexpr std::chrono::seconds default_timeout{10};

/// Polls until `predicate` holds; false if it still does not after `timeout`.
///
///   EXPECT_TRUE(eventually([&] { return server.command({"EXISTS", "name"}).integer == 0; }));
template <class Predicate>
[[nodiscard]] bool eventually(Predicate predicate, std::chrono::nanoseconds timeout = default_timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!predicate()) {
    if (std::chrono::steady_clock::now() >= deadline) return static_cast<bool>(predicate());
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return true;
}

}  // namespace redislock::testing
