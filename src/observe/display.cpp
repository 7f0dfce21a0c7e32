#include <fmt/format.h>

#include <array>
#include <redislock/diagnose.hpp>
#include <redislock/display.hpp>
#include <redislock/event.hpp>
#include <redislock/lock_info.hpp>
#include <utility>

#include "observe/counters.hpp"
#include "support/basics.hpp"

namespace redislock {
namespace {

struct Unit {
  std::chrono::nanoseconds size;
  std::string_view symbol;
};

std::string in_one_unit(Duration span, Unit unit) {
  return fmt::format("{:.3g}{}", std::chrono::duration<double>{span} / unit.size, unit.symbol);
}

std::string in_two_units(Duration span, Unit large, Unit small) {
  const std::string whole = fmt::format("{}{}", span / large.size, large.symbol);
  const auto rest = span % large.size / small.size;
  return rest == 0 ? whole : fmt::format("{}{}{}", whole, rest, small.symbol);
}

/// In quotes if a reader could not otherwise tell where it ends.
std::string field(std::string_view key, std::string_view value) {
  if (value.empty()) return {};
  const std::string text = printable(value);
  if (text.find_first_of(" \"=\\") == text.npos) return fmt::format(" {}={}", key, text);
  std::string escaped;
  for (const char byte : text) {
    if (byte == '"') escaped += '\\';
    escaped += byte;
  }
  return fmt::format(" {}=\"{}\"", key, escaped);
}

std::string field(std::string_view key, Duration span) {
  return span == Duration{} ? std::string{} : field(key, format_duration(span));
}

}  // namespace

std::string format_duration(Duration span) {
  if (span < Duration{}) return '-' + format_duration(-span);
  if (span == Duration{}) return "0s";
  // Each limit is where three digits would round up to a thousand.
  if (span < 999'500ns) return in_one_unit(span, {1us, "us"});
  if (span < 999'500us) return in_one_unit(span, {1ms, "ms"});
  if (span < 1min) return in_one_unit(span, {1s, "s"});
  if (span < 1h) return in_two_units(span, {1min, "m"}, {1s, "s"});
  if (span < 24h) return in_two_units(span, {1h, "h"}, {1min, "m"});
  return in_two_units(span, {24h, "d"}, {1h, "h"});
}

std::string_view to_string(LockKind kind) noexcept {
  constexpr auto names = std::to_array<std::string_view>(
      {"free", "lock", "reentrant", "read_write", "semaphore", "latch", "done", "not_a_lock"});
  static_assert(names.size() == static_cast<std::size_t>(LockKind::not_a_lock) + 1);
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(Severity severity) noexcept {
  return severity == Severity::ok ? "ok" : severity == Severity::warning ? "warning" : "problem";
}

std::string_view to_string(EventKind kind) noexcept {
  constexpr auto names =
      std::to_array<std::string_view>({"acquired", "busy", "timed_out", "released", "renewed", "lost",
                                       "error", "connected", "disconnected", "warning"});
  static_assert(names.size() == observe::event_kinds);
  return names[static_cast<std::size_t>(kind)];
}

std::string to_string(const Event& event) {
  return fmt::format("event={}{}{}{}{}{}{}{}", to_string(event.kind), field("name", event.name),
                     field("owner", event.owner), field("server", event.server), field("wait", event.wait),
                     field("hold", event.hold), field("error", event.error ? event.error.message() : ""),
                     field("message", event.message));
}

Observer log_to(std::function<void(std::string_view line)> sink) {
  if (!sink) return {};
  return [sink = std::move(sink)](const Event& event) { sink(to_string(event)); };
}

}  // namespace redislock
