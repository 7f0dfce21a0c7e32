#include "route/lineage.hpp"

#include <algorithm>
#include <utility>

#include "route/watcher.hpp"
#include "support/text.hpp"

namespace redislock::route {
namespace {

using net::info_field;

/// Takes the INFO of a primary with a second replication id, at an address where another process answered
/// `unseen_for` ago. From Redis 7 on, one that loads a snapshot has such an id too. But it has never been
/// sent a replication stream, and has not run beside its predecessor.
bool was_promoted(std::string_view info, Clock::duration unseen_for) {
  const auto number = [&](std::string_view name) { return to_integer(info_field(info, name)).value_or(0); };
  // An uptime can be almost a second too high.
  return info_field(info, "redis_version").starts_with("6.") || number("total_net_repl_input_bytes") > 0 ||
         number("uptime_in_seconds") > std::chrono::ceil<std::chrono::seconds>(unseen_for).count();
}

}  // namespace

Lineage::Sighting Lineage::see(std::string_view info, TimePoint asked_at, TimePoint answered_at) {
  const Clock::duration since_last_look = asked_at - std::exchange(last_asked_, asked_at);
  const std::string_view role = info_field(info, "role");
  if (role != "master") return role.empty() ? Sighting::incumbent : Sighting::replica;

  if (!deposed_.empty() && info_field(info, "master_replid") == deposed_) {
    // Either the name resolves both ways for a while, or the promotion was given up. Time in which nobody
    // looked is no evidence for the latter.
    only_deposed_for_ += std::min<Clock::duration>(since_last_look, watch_period);
    if (only_deposed_for_ < rival_patience) return Sighting::deposed;
    deposed_.clear();
    ++incarnation_;
  }
  only_deposed_for_ = {};

  const std::string before = std::exchange(run_id_, info_field(info, "run_id"));
  const Clock::duration unseen_for = answered_at - std::exchange(last_seen_, asked_at);
  const bool has_ancestor = info_field(info, "second_repl_offset") != "-1";
  const std::string known = std::exchange(ancestor_, has_ancestor ? info_field(info, "master_replid2") : "");
  if (!has_ancestor || (before == run_id_ && known == ancestor_)) return Sighting::incumbent;

  // A promoted server would wait for ever for the replicas of the old one, among them itself. One that has
  // merely restarted keeps its count, since one of those replicas may be taking over.
  const bool other_process = !before.empty() && before != run_id_;
  if (other_process && !was_promoted(info, unseen_for)) return Sighting::incumbent;
  ++incarnation_;
  deposed_ = ancestor_;
  return before.empty() ? Sighting::incumbent : Sighting::successor;
}

}  // namespace redislock::route
