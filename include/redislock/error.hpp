#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock {

/// Why a call failed. Only `timeout` means that someone else has the lock.
enum class Errc {
  invalid_argument = 1,  ///< A name, duration, count, option or URL that cannot be used.
  timeout,               ///< The lock was busy for the whole wait.
  cancelled,             ///< The caller's `std::stop_token` fired.
  unavailable,           ///< Redis could not be reached, or did not answer in time.
  not_replicated,        ///< Too few replicas acknowledged the write.
  lost,                  ///< The hold is gone.
  deadlock,              ///< The wait could never end.
  closed,                ///< The client was closed.
  wrong_type,            ///< The key holds something that is not this kind of lock.
  limit_mismatch,        ///< The semaphore is in use with another limit.
  no_latch,              ///< The latch was never armed, has expired or was deleted.
  denied,                ///< Redis refused the credentials, or a command that is needed.
  unsafe_server,         ///< The server is set up in a way that can give a lock to two holders.
  server_error,          ///< Redis answered with an error, such as out of memory.
  protocol_error,        ///< The server's answer made no sense.
  tls,                   ///< TLS could not be set up, or the server's certificate was refused.
  forked,                ///< The client belongs to the parent process.
  overloaded,            ///< `ClientOptions::max_pending` calls are already pending.
};

[[nodiscard]] const std::error_category& error_category() noexcept;

[[nodiscard]] inline std::error_code make_error_code(Errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What every throwing call throws. `what()` names the cause, with the lock and the server where there are
/// any, and never a password. Compare `code()` with an `Errc`.
class Error : public std::system_error {
 public:
  Error(Errc code, const std::string& message)
      : std::system_error{make_error_code(code), message}, message_{message} {}

  /// The message alone, to which `std::system_error` would append the text of the code.
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // a string whose copy cannot throw
};

namespace detail {

/// Turns a throwing call into its `std::error_code&` form. A failure gives a default value.
template <class Call>
auto capture(std::error_code& error, Call&& call) -> std::invoke_result_t<Call> {
  error.clear();
  try {
    return std::forward<Call>(call)();
  } catch (const Error& failure) {
    error = failure.code();
    return std::invoke_result_t<Call>();
  }
}

}  // namespace detail

/// The `std::error_code&` form of every constructor that checks its arguments. Empty if `error` is set.
///
///     std::optional client = redislock::make<redislock::Client>(error, url);
template <class T, class... Arguments>
[[nodiscard]] std::optional<T> make(std::error_code& error, Arguments&&... arguments) {
  return detail::capture(error, [&] {
    return std::optional<T>{std::in_place, std::forward<Arguments>(arguments)...};
  });
}

}  // namespace redislock

template <>
struct std::is_error_code_enum<redislock::Errc> : std::true_type {};
