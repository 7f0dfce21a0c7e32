#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <forward_list>
#include <mutex>
#include <redislock/metrics.hpp>
#include <redislock/options.hpp>
#include <string>
#include <string_view>

#include "observe/tally.hpp"

namespace redislock::observe {

/// Finds the tally of a name, in a hash table that only grows. Any thread may use it. Only opening a group
/// takes the mutex, and that happens `MetricsOptions::max_groups` times at most.
class Groups {
 public:
  explicit Groups(MetricsOptions options);

  [[nodiscard]] bool enabled() const noexcept { return options_.enabled; }
  [[nodiscard]] Tally& tally_of(std::string_view name);
  void read_into(Metrics& metrics) const;

 private:
  struct Group {
    std::string label;
    Group* next{nullptr};
    Tally tally;
  };
  using Chain = std::atomic<Group*>;

  /// A name without a colon is its own label. It may be an id, of which there is no end, so such labels
  /// get half of the room at most.
  enum class Source { part_of_name, whole_name };

  [[nodiscard]] Tally& labelled(std::string_view label, Source source);
  [[nodiscard]] static Group* find(const Chain& chain, std::string_view label) noexcept;
  [[nodiscard]] bool has_room(Source source) const noexcept;

  const MetricsOptions options_;
  std::array<Chain, 512> chains_{};
  std::atomic<std::size_t> opened_{0};
  std::atomic<std::size_t> whole_names_{0};
  mutable std::mutex mutex_;
  std::forward_list<Group> groups_;
  Tally other_;
};

}  // namespace redislock::observe
