#pragma once

#include <functional>
#include <redislock/duration.hpp>
#include <string>
#include <string_view>
#include <system_error>

namespace redislock {

enum class EventKind {
  acquired,
  busy,       ///< A call that did not wait found the lock taken.
  timed_out,  ///< A call waited, and the lock stayed taken.
  released,
  renewed,
  lost,
  error,
  connected,
  disconnected,
  warning,  ///< The client works, but with less speed or fewer checks than it could.
};

[[nodiscard]] std::string_view to_string(EventKind kind) noexcept;

/// Something that happened to a lock or a connection. Fields that do not apply are empty or zero.
struct Event {
  EventKind kind{};
  std::string name{};    ///< The lock's name: any bytes.
  std::string owner{};   ///< The UUID under which Redis knows the hold.
  std::string server{};  ///< For connection changes and warnings.
  Duration wait{};       ///< How long the call had waited.
  Duration hold{};       ///< How long the lock had been held.
  std::error_code error{};
  std::string message{};
};

/// One line of `key=value` pairs, with control bytes escaped: `event=acquired name=order:42 wait=1.2ms`.
[[nodiscard]] std::string to_string(const Event& event);

/// Gets a client's events in order, on a thread of its own, so it can be slow, throw or call the
/// library without harm to any lock. Events that it cannot keep up with are dropped and counted.
using Observer = std::function<void(const Event&)>;

/// An observer that hands `sink` the `to_string` of each event.
///
///     options.observer = redislock::log_to([](std::string_view line) { std::clog << line << '\n'; });
[[nodiscard]] Observer log_to(std::function<void(std::string_view line)> sink);

}  // namespace redislock
