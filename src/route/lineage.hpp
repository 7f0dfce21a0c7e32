#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "support/basics.hpp"

namespace redislock::route {

/// Follows the servers that one address leads to, by their INFO. It does no I/O.
class Lineage {
 public:
  /// How often to look while the address may lead elsewhere unnoticed.
  static constexpr std::chrono::seconds watch_period{5};

  enum class Sighting {
    incumbent,  ///< Or a server that does not say.
    successor,  ///< It has been promoted since the last look.
    replica,
    deposed
  };

  /// Takes a reply to INFO that came between the two times.
  Sighting see(std::string_view info, TimePoint asked_at, TimePoint answered_at);

  /// As in `Shard`.
  [[nodiscard]] unsigned incarnation() const noexcept { return incarnation_; }
  [[nodiscard]] const std::string& deposed() const noexcept { return deposed_; }

 private:
  std::string run_id_;
  std::string ancestor_;  ///< Its second replication id.
  TimePoint last_seen_;   ///< That process was alive at this time or later.
  TimePoint last_asked_;
  unsigned incarnation_{0};
  std::string deposed_;
  Clock::duration only_deposed_for_{};
};

}  // namespace redislock::route
