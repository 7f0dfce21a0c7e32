#pragma once

// The two ways to get a completion to a user: block their thread, or run their handler.

#include <memory>
#include <optional>
#include <redislock/detail/blocker.hpp>
#include <redislock/detail/core.hpp>
#include <stop_token>
#include <utility>

namespace redislock::detail {

/// Calls `start` with a completion, and returns what that is given.
template <class Value, class Start>
Value block_on(Blocker& blocker, Start&& start) {
  std::optional<Value> value;
  std::forward<Start>(start)([&](Value given) {
    value.emplace(std::move(given));
    blocker.wake();
  });
  blocker.wait();
  return std::move(*value);
}

template <class Value, class Start>
Value block_on(Start&& start) {
  Blocker blocker;
  return block_on<Value>(blocker, std::forward<Start>(start));
}

[[nodiscard]] inline Result<HoldPtr> block_for_hold(Lock& lock, Attempt attempt) {
  Blocker blocker;
  attempt.blocker = &blocker;
  return block_on<Result<HoldPtr>>(blocker, [&](auto done) { lock.acquire(std::move(attempt), done); });
}

/// The attempt of a blocking call. Without an `owner`, it is the thread's.
[[nodiscard]] inline Attempt blocking_attempt(Duration wait, std::stop_token stop, Owner owner = {}) {
  const Owner thread = Owner::this_thread();
  return {wait, std::move(stop), owner ? owner : thread, wait == forever ? thread : Owner{}};
}

/// A completion that passes its value to `handler` on the dispatcher's thread. Moving `handler` must leave
/// nothing behind that runs a user's code when it is destroyed.
template <class Value, class Handler>
Function<void(Value)> posted(Dispatcher& dispatcher, Handler handler) {
  return [&dispatcher, handler = std::move(handler)](Value value) mutable {
    dispatcher.post(
        [handler = std::move(handler), value = std::move(value)]() mutable { handler(std::move(value)); });
  };
}

/// `posted` for a user's handler, whose captures a move may copy.
template <class Value, class Handler>
Function<void(Value)> dispatched(Dispatcher& dispatcher, Handler handler) {
  return posted<Value>(dispatcher, [boxed = std::make_unique<Handler>(std::move(handler))](Value value) {
    (*boxed)(std::move(value));
  });
}

}  // namespace redislock::detail
