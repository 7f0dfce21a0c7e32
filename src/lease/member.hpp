#pragma once

#include <cstdint>
#include <redislock/detail/core.hpp>

#include "support/basics.hpp"

namespace redislock::lease {

/// Whether a lock tells the monitor what happens to it. The members of a group leave that to the group.
enum class Reporting : std::uint8_t { events, quiet };

/// A hold on one key, with what a group of holds needs beyond `detail::Hold`.
class Member : public detail::Hold {
 public:
  /// Draws a new token, of at least `floor`, which all later tokens of the name will exceed.
  virtual void fence_from(std::uint64_t floor, Completion<std::uint64_t> done) = 0;

  /// Calls `callback`, by the rules of a `Completion`, if the hold is lost or has been; never after a
  /// release. It replaces any earlier callback.
  virtual void on_lost(Function<void()> callback) = 0;

  /// The UUID under which Redis knows the hold.
  [[nodiscard]] virtual std::string_view id() const noexcept = 0;
};

}  // namespace redislock::lease
