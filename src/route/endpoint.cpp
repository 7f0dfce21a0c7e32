// One address. It may lead to another server tomorrow, or turn out to be a node of a cluster.

#include <string>
#include <utility>

#include "route/replies.hpp"
#include "route/watcher.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Reply;

constexpr std::chrono::seconds watch_period{5};

/// Asks without INFO. A server that is in no cluster says so to a cluster command, and does not mind keys
/// of two slots in one command.
Result<Sharding> guess_sharding(Contact& server, const std::string& prefix, const std::stop_token& stop) {
  const auto slots = server.ask({{"CLUSTER", "SLOTS"}}, stop);
  if (!slots) return slots.failure();
  if (slots->front().is(Reply::Type::array)) return Sharding::by_slot;
  if (slots->front().complains("cluster support disabled")) return Sharding::none;

  const auto both = server.ask({where_are({prefix + "{0}", prefix + "{1}"})}, stop);
  if (!both) return both.failure();
  const Reply& reply = both->front();
  const bool refused = reply.complains("CROSSSLOT") || reply.complains("CLUSTERDOWN") ||
                       parse_redirect(reply.text, server.address());
  if (refused) return Sharding::by_slot;
  // A server that is busy or loading has not looked at the keys.
  const Failure failure = net::to_failure(reply, "EVALSHA");
  return failure.code == Errc::unavailable ? Result<Sharding>{server.blame(failure)} : Sharding::none;
}

class SingleServer final : public Watcher {
 public:
  explicit SingleServer(const net::Dialer& dialer)
      : Watcher{dialer}, shard_{dialer.settings().addresses.front()} {}

  /// A map by slot has no shards: it only says that this is the wrong topology.
  Result<Map> discover(const std::stop_token& stop) override {
    Contact server{dialer(), shard_.primary, net::Peer::data_server};
    const TimePoint asked_at = Clock::now();
    const auto info = server.ask({{"INFO"}}, stop);
    if (info) identify(info->front().text, asked_at);
    if (watchful_) look_again_in(watch_period);
    if (!info) return info.failure();
    shard_.incarnation = incarnation_;
    shard_.deposed = deposed_;

    const std::string_view clustered = net::info_field(info->front().text, "cluster_enabled");
    Result<Sharding> sharding = clustered == "1" ? Sharding::by_slot : Sharding::none;
    if (clustered.empty()) sharding = guess_sharding(server, dialer().settings().options.prefix, stop);
    if (!sharding) return sharding.failure();
    return *sharding == Sharding::none ? Map{Sharding::none, {shard_}} : Map{Sharding::by_slot};
  }

 private:
  // A promoted server would wait for ever for the replicas of the old one, among them itself. One that has
  // merely restarted keeps its count, since one of those replicas may be taking over.
  void identify(std::string_view info, TimePoint asked_at) {
    if (net::info_field(info, "role") != "master") return;
    if (!deposed_.empty() && net::info_field(info, "master_replid") == deposed_) {
      // Either the name resolves both ways for a while, or the promotion was given up.
      if (asked_at < last_seen_ + rival_patience) return;
      deposed_.clear();
      ++incarnation_;
    }
    const std::string before = std::exchange(run_id_, net::info_field(info, "run_id"));
    const Clock::duration unseen_for = Clock::now() - std::exchange(last_seen_, asked_at);
    if (before.empty() || before == run_id_ || !was_promoted(info, unseen_for)) return;
    ++incarnation_;
    deposed_ = net::info_field(info, "master_replid2");
    watchful_ = true;
  }

  std::optional<std::vector<Address>> replicas_of(const Address& /*primary*/) const override {
    return std::vector<Address>{};
  }

  bool vouches_for(const Address& primary, Clock::duration /*missing_for*/,
                   const std::stop_token& stop) override {
    const TimePoint asked_at = Clock::now();
    const auto info = witness(primary).ask({{"INFO"}}, stop);
    if (info) identify(info->front().text, asked_at);
    watchful_ = true;
    return info && incarnation_ == shard_.incarnation;
  }

  Shard shard_;  ///< As last discovered.
  std::string run_id_;
  TimePoint last_seen_;  ///< The process with that run id was alive at this time or later.
  unsigned incarnation_{0};
  std::string deposed_;
  /// After a write-off or a promotion, no failed WAIT will tell where the address leads.
  bool watchful_{false};
};

class Endpoint final : public Topology {
 public:
  explicit Endpoint(const net::Dialer& dialer)
      : dialer_{dialer}, actual_{std::make_unique<SingleServer>(dialer)} {}

  Result<Map> discover(const std::stop_token& stop) override {
    Result<Map> map = actual_->discover(stop);
    if (!map || !map->shards.empty()) return map;
    actual_ = make_cluster(dialer_);
    return actual_->discover(stop);
  }

  bool await_change(TimePoint deadline, const std::stop_token& stop) override {
    return actual_->await_change(deadline, stop);
  }

  void review(const Address& primary, net::Census& census, const std::stop_token& stop) override {
    actual_->review(primary, census, stop);
  }

 private:
  const net::Dialer& dialer_;
  std::unique_ptr<Topology> actual_;
};

}  // namespace

std::unique_ptr<Topology> make_endpoint(const net::Dialer& dialer) {
  return std::make_unique<Endpoint>(dialer);
}

}  // namespace redislock::route
