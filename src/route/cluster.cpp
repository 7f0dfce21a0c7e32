// Redis Cluster: any node tells which primary has which slots.

#include <algorithm>
#include <string>

#include "route/replies.hpp"
#include "route/watcher.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Reply;

/// A cluster announces no changes to clients, and an idle connection meets no redirect.
constexpr std::chrono::seconds map_lifetime{3};

/// The slot map shows a primary that is cut off until it has been replaced.
/// This is four times the default `cluster-node-timeout`.
constexpr std::chrono::seconds failover_time{60};

/// One node's account of the cluster.
struct ClusterView {
  enum class Source { listing, redirects };

  std::vector<ClusterShard> shards{};
  Source source{Source::listing};
  bool down{false};

  [[nodiscard]] const ClusterShard* find(const Address& primary) const {
    const auto is_it = [&](const ClusterShard& one) { return one.shard.primary == primary; };
    const auto found = std::find_if(shards.begin(), shards.end(), is_it);
    return found == shards.end() ? nullptr : &*found;
  }
};

/// Without CLUSTER SLOTS, a node still tells where a key belongs. It asks in rounds, so that each fits in
/// one timeout.
Result<ClusterView> view_by_redirects(Contact& node, const std::string& prefix, const std::stop_token& stop) {
  constexpr std::size_t round_size = 512;
  ClusterView view{.source = ClusterView::Source::redirects};
  Reply refusal;
  for (Slot slot = 0; slot < slot_count;) {
    std::vector<Question> questions;
    for (std::size_t i = 0; i < round_size; ++i) {
      questions.push_back(where_are({prefix + std::string{tag_of(static_cast<Slot>(slot + i))}}));
    }
    const auto replies = node.ask(questions, stop);
    if (!replies) return replies.failure();
    for (const Reply& reply : *replies) {
      const std::optional<Redirect> redirect = parse_redirect(reply.text, node.address());
      if (redirect && redirect->kind == Redirect::Kind::moved) {
        assign(view.shards, redirect->target, {slot, slot});
      } else if (redirect || reply.complains("NOSCRIPT")) {
        assign(view.shards, node.address(), {slot, slot});
      } else {
        refusal = reply;
      }
      ++slot;
    }
  }
  if (view.shards.empty()) return node.blame(net::to_failure(refusal, "EVALSHA"));
  return view;
}

class Cluster final : public Watcher {
 public:
  explicit Cluster(const net::Dialer& dialer) : Watcher{dialer}, nodes_{dialer, net::Peer::data_server} {}

  Result<Map> discover(const std::stop_token& stop) override {
    const Result<Done> found = nodes_.try_each([&](Contact& node) { return adopt(ask(node, stop)); }, stop);
    // Asking about every slot is too costly to do without cause.
    if (!found || view_.source == ClusterView::Source::listing) look_again_in(map_lifetime);
    if (!found) return found.failure();
    // It may be on the small side of a partition, where it would never hear of a failover.
    if (view_.down) nodes_.rotate();

    Map map{Sharding::by_slot};
    std::vector<Address> members;
    for (const ClusterShard& one : view_.shards) {
      map.shards.push_back(one.shard);
      members.push_back(one.shard.primary);
      members.insert(members.end(), one.replicas.begin(), one.replicas.end());
    }
    nodes_.update(members);
    if (view_.source == ClusterView::Source::redirects) {
      map.warning = "CLUSTER SLOTS is denied, so each look at the slot map takes 16384 commands";
    }
    return map;
  }

 private:
  Result<Done> adopt(Result<ClusterView> view) {
    if (!view) return view.failure();
    view_ = std::move(*view);
    return Done{};
  }

  Result<ClusterView> ask(Contact& node, const std::stop_token& stop) const {
    const auto replies = node.ask({{"CLUSTER", "SLOTS"}, {"CLUSTER", "INFO"}}, stop);
    if (!replies) return replies.failure();
    const Reply& slots = replies->front();
    if (slots.complains("cluster support disabled")) {
      return node.blame({Errc::invalid_argument, "not a cluster node: use a URL without +cluster"});
    }
    if (slots.is(Reply::Type::error)) {
      const Failure failure = net::to_failure(slots, "CLUSTER SLOTS");
      if (failure.code != Errc::denied || slots.complains("NOAUTH")) return node.blame(failure);
      return view_by_redirects(node, dialer().settings().options.prefix, stop);
    }
    ClusterView view{.shards = parse_slots(slots, node.address()),
                     .down = net::info_field(replies->back().text, "cluster_state") == "fail"};
    if (view.shards.empty()) {
      return node.blame({Errc::unavailable, "the cluster has no slot with a primary of known address"});
    }
    return view;
  }

  std::optional<std::vector<Address>> replicas_of(const Address& primary) const override {
    const ClusterShard* shard = view_.find(primary);
    return shard != nullptr ? std::optional{shard->replicas} : std::nullopt;
  }

  // A replica needs the votes of a majority of the primaries, so it cannot have won while a majority,
  // counting the primary itself, knows nothing of it. Nor is it about to win if they have heard from the
  // primary since the replica went missing. Each pings it within half of `cluster-node-timeout`.
  bool vouches_for(const Address& primary, Clock::duration missing_for,
                   const std::stop_token& stop) override {
    const ClusterShard* shard = view_.find(primary);
    std::size_t needed = view_.shards.size() / 2;
    for (const ClusterShard& other : view_.shards) {
      if (needed == 0 || shard == nullptr) break;
      if (&other == shard) continue;
      const Testimony said = testimony(witness(other.shard.primary), *shard, missing_for, stop);
      if (said == Testimony::unsound) return false;
      if (said == Testimony::sound) --needed;
    }
    return needed == 0 && shard != nullptr;
  }

  Testimony testimony(Contact other, const ClusterShard& shard, Clock::duration missing_for,
                      const std::stop_token& stop) const {
    const auto replies = other.ask({{"CLUSTER", "NODES"}, {"TIME"}}, stop);
    if (!replies) return Testimony::unsure;
    if (replies->front().is(Reply::Type::string) && !shard.id.empty()) {
      return parse_testimony(replies->front().text, replies->back(), shard.id,
                             std::chrono::floor<std::chrono::milliseconds>(missing_for));
    }
    if (missing_for < failover_time) return Testimony::unsure;
    const Result<ClusterView> view = ask(other, stop);
    if (!view) return Testimony::unsure;
    return !view->down && view->find(shard.shard.primary) != nullptr ? Testimony::sound : Testimony::unsound;
  }

  Contacts nodes_;
  ClusterView view_;
};

}  // namespace

std::unique_ptr<Topology> make_cluster(const net::Dialer& dialer) {
  return std::make_unique<Cluster>(dialer);
}

}  // namespace redislock::route
