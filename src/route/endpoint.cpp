// One address. It may lead to another server tomorrow, or turn out to be a node of a cluster.

#include <string>

#include "route/lineage.hpp"
#include "route/replies.hpp"
#include "route/watcher.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Reply;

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
    const Result<Look> look = look_at(server, stop);
    if (watchful_) look_again_in(Lineage::watch_period);
    if (!look) return look.failure();
    shard_.incarnation = lineage_.incarnation();
    shard_.deposed = lineage_.deposed();

    const std::string_view clustered = net::info_field(look->info, "cluster_enabled");
    Result<Sharding> sharding = clustered == "1" ? Sharding::by_slot : Sharding::none;
    if (clustered.empty()) sharding = guess_sharding(server, dialer().settings().options.prefix, stop);
    if (!sharding) return sharding.failure();
    return *sharding == Sharding::none ? Map{Sharding::none, {shard_}} : Map{Sharding::by_slot};
  }

 private:
  struct Look {
    std::string info;
    Lineage::Sighting sighting;
  };

  Result<Look> look_at(Contact& server, const std::stop_token& stop) {
    const TimePoint asked_at = Clock::now();
    const auto replies = server.ask({{"INFO"}}, stop);
    if (!replies) return replies.failure();
    const std::string& info = replies->front().text;
    const Lineage::Sighting sighting = lineage_.see(info, asked_at, Clock::now());
    watchful_ |= sighting == Lineage::Sighting::deposed || sighting == Lineage::Sighting::successor;
    return Look{info, sighting};
  }

  std::optional<std::vector<Address>> replicas_of(const Address& /*primary*/) const override {
    return std::vector<Address>{};
  }

  bool vouches_for(const Address& primary, Clock::duration /*missing_for*/,
                   const std::stop_token& stop) override {
    watchful_ = true;
    Contact server = witness(primary);
    const Result<Look> look = look_at(server, stop);
    return look && look->sighting == Lineage::Sighting::incumbent &&
           lineage_.incarnation() == shard_.incarnation;
  }

  Shard shard_;  ///< As last discovered.
  Lineage lineage_;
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
