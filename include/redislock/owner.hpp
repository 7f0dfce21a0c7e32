#pragma once

#include <compare>
#include <cstdint>

namespace redislock {

/// Who may re-enter a reentrant lock. A blocking call's owner is its thread. Async code has no thread
/// of its own, so it names an owner, or never re-enters. It is a plain value that any thread may use, and
/// nothing here throws.
///
///     const auto request = redislock::Owner::unique();
///     lock.owned_by(request).async_acquire(1s, handler);
class Owner {
 public:
  /// Nobody.
  constexpr Owner() noexcept = default;

  /// Differs from every other owner of this process.
  [[nodiscard]] static Owner unique() noexcept;

  /// Unlike a `std::thread::id`, it is never reused by a later thread.
  [[nodiscard]] static Owner this_thread() noexcept;

  constexpr explicit operator bool() const noexcept { return id_ != 0; }
  friend constexpr auto operator<=>(Owner, Owner) noexcept = default;

 private:
  constexpr explicit Owner(std::uint64_t id) noexcept : id_{id} {}

  std::uint64_t id_{0};
};

}  // namespace redislock
