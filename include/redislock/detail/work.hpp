#pragma once

// What the recipes share: each runs a user's function under a hold.

#include <concepts>
#include <redislock/error.hpp>
#include <redislock/guard.hpp>
#include <redislock/options.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock::detail {

/// A function of `Leading`, which may also take the guard after them.
template <class Callable, class... Leading>
concept Work =
    std::invocable<Callable&, Leading..., const LockGuard&> || std::invocable<Callable&, Leading...>;

template <class Callable, class... Leading>
decltype(auto) perform(Callable& work, const LockGuard& guard, Leading... leading) {
  if constexpr (std::invocable<Callable&, Leading..., const LockGuard&>) {
    return work(std::move(leading)..., guard);
  } else {
    return work(std::move(leading)...);
  }
}

/// A value, since a reference to what the lock protects would outlive the hold.
template <class Callable>
using WorkResult =
    std::remove_cvref_t<decltype(perform(std::declval<Callable&>(), std::declval<const LockGuard&>()))>;

/// Makes `call` in the throwing form, or in the `std::error_code&` form if there is an `error`. Recipes wrap
/// only their own steps in it, so that an `Error` from the user's function is never taken for theirs.
template <class Call>
auto report_to(std::error_code* error, Call call) -> std::invoke_result_t<Call> {
  if (error == nullptr) return call();
  return capture(*error, call);
}

[[nodiscard]] inline bool failed(const std::error_code* error) noexcept { return error != nullptr && *error; }

/// The last step before the work. Without the hold, it throws `Errc::lost`, or sets `error` and gives false.
inline bool confirm_held(const LockGuard& guard, std::error_code* error = nullptr) {
  if (guard.held()) return true;
  const Failure failure = lapsed(guard);
  if (error == nullptr) failure.raise();
  *error = failure.code;
  return false;
}

/// For recipes that re-entry would make run twice at once.
inline void refuse_reentrant(const SessionPtr& session, std::string_view name, const LockOptions& options,
                             std::string_view recipe) {
  if (!options.reentrant) return;
  about(session, name, {Errc::invalid_argument, std::string{recipe} + " cannot be reentrant"}).raise();
}

}  // namespace redislock::detail
