#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <redislock/duration.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace redislock {

enum class LockKind {
  free,  ///< There is no such key.
  lock,
  reentrant,
  read_write,
  semaphore,
  latch,
  done,        ///< The marker that `run_once` leaves.
  not_a_lock,  ///< The key holds other data. If that keeps a `RedisLock` busy, it has one nameless holder.
};

[[nodiscard]] std::string_view to_string(LockKind kind) noexcept;

/// Who holds or waits. Of another library's holder, only `id` is known.
struct Party {
  std::string id{};
  std::string role{};  ///< lock, redlock, once, read, write, permit or latch.
  std::string host{};
  std::int64_t pid{0};
  std::string label{};
  std::int64_t permits{1};
};

struct Holder : Party {
  std::optional<Duration> held_for{};
  std::optional<Duration> time_left{};  ///< Empty if the hold never expires.
  std::int64_t depth{1};
};

struct Waiter : Party {
  Duration waiting_for{};
};

/// One name, as Redis saw it. A long list of holders or waiters is read in several steps, so it is not a
/// snapshot of one moment.
struct LockInfo {
  std::string name{};
  LockKind kind{LockKind::free};
  /// Longest held first.
  std::vector<Holder> holders{};
  /// In the order in which they will be served. Threads that wait in line inside a client are not here.
  std::vector<Waiter> waiters{};
  /// Until the key expires.
  std::optional<Duration> time_left{};
  std::optional<std::int64_t> limit{};  ///< Of a semaphore.
  std::optional<std::int64_t> count{};  ///< Of a latch.
};

/// A JSON object on one line, with the same field names, and durations in seconds. Text that is not UTF-8 is
/// repeated in hexadecimal, under its field's name and `_hex`.
[[nodiscard]] std::string to_json(const LockInfo& info);
[[nodiscard]] std::string to_json(const Holder& holder);
[[nodiscard]] std::string to_json(const Waiter& waiter);

}  // namespace redislock
