#include "observe/groups.hpp"

#include <utility>

namespace redislock::observe {
namespace {

/// A label is repeated on some fifty lines of every scrape.
constexpr std::size_t longest_label = 128;

}  // namespace

Groups::Groups(MetricsOptions options) : options_{std::move(options)} {}

Tally& Groups::tally_of(std::string_view name) {
  if (!options_.enabled) return other_;
  if (options_.group) {
    try {
      return labelled(options_.group(name), Source::part_of_name);
    } catch (...) {
      return other_;  // a fault in the metrics must not keep anyone from a lock
    }
  }
  const std::size_t colon = name.find(':');
  return labelled(name.substr(0, colon), colon == name.npos ? Source::whole_name : Source::part_of_name);
}

Tally& Groups::labelled(std::string_view label, Source source) {
  label = label.substr(0, longest_label);
  Chain& chain = chains_[std::hash<std::string_view>{}(label) % chains_.size()];
  // Asked before the search, which then sees the group that took the last place.
  const bool had_room = has_room(source);
  if (Group* known = find(chain, label)) return known->tally;
  if (!had_room) return other_;

  const std::scoped_lock lock{mutex_};
  if (Group* known = find(chain, label)) return known->tally;
  if (!has_room(source)) return other_;
  Group& group = groups_.emplace_front();
  group.label = label;
  group.next = chain;
  chain = &group;
  ++opened_;
  if (source == Source::whole_name) ++whole_names_;
  return group.tally;
}

Groups::Group* Groups::find(const Chain& chain, std::string_view label) noexcept {
  Group* group = chain;
  while (group != nullptr && group->label != label) group = group->next;
  return group;
}

bool Groups::has_room(Source source) const noexcept {
  if (source == Source::whole_name && 2 * whole_names_ >= options_.max_groups) return false;
  return opened_ < options_.max_groups;
}

void Groups::read_into(Metrics& metrics) const {
  const GroupMetrics other = other_.read();
  for (const auto& counter : group_counters) {
    if (other.*counter.field > 0) metrics.groups.emplace(Metrics::other_group, other);
  }
  const std::scoped_lock lock{mutex_};
  for (const Group& group : groups_) metrics.groups[group.label] += group.tally.read();
}

}  // namespace redislock::observe
