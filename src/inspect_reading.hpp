#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <redislock/lock_info.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "net/reply.hpp"

namespace redislock {

/// What Redis holds for one name, put together from the pages of lua/inspect.lua. It does no I/O.
class Reading {
 public:
  /// A holder, with what lua/evict.lua needs to end this hold and no later one.
  struct Sighting {
    Holder holder;
    std::string token;
    std::chrono::milliseconds deadline{0};
  };

  explicit Reading(std::string name) : name_{std::move(name)} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::string& lock_cursor() const noexcept { return lock_.cursor; }
  [[nodiscard]] const std::string& queue_cursor() const noexcept { return queue_.cursor; }
  [[nodiscard]] bool complete() const noexcept { return lock_.cursor.empty() && queue_.cursor.empty(); }

  /// Throws `Errc::protocol_error`.
  void add(const net::Reply& reply);

  [[nodiscard]] LockInfo info() const;
  /// Longest held first.
  [[nodiscard]] std::vector<Sighting> sightings() const;

 private:
  struct Members {
    void add(const net::Reply& page);
    [[nodiscard]] std::optional<std::int64_t> score(std::string_view member) const;

    std::string cursor{"0"};
    std::map<std::string, std::int64_t, std::less<>> scores{};
  };

  [[nodiscard]] LockKind kind() const;
  [[nodiscard]] LockKind kind_of_sole_hold() const;
  [[nodiscard]] Sighting sole_holder() const;
  [[nodiscard]] std::vector<Sighting> sharers() const;
  [[nodiscard]] std::vector<Waiter> waiters() const;
  [[nodiscard]] Duration age(std::chrono::milliseconds since) const;

  std::string name_;
  // These three are from the first page.
  std::string form_;
  std::chrono::milliseconds now_{0};
  std::optional<Duration> time_left_;
  Members lock_;
  Members queue_;
};

}  // namespace redislock
