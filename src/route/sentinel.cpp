// Sentinel: the sentinels name the primary, and announce its successor.

#include <algorithm>
#include <string>

#include "route/replies.hpp"
#include "route/watcher.hpp"
#include "support/text.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Reply;

/// For announcements that are lost or denied.
constexpr std::chrono::seconds refresh_period{2};

/// Sentinels ping each second. Their own verdict on silence takes `down-after-milliseconds`, which is
/// usually far longer than a replica's grace.
constexpr std::chrono::seconds out_of_touch{3};

/// One sentinel's account of the service. What it may not tell is left at a value that raises no doubt.
struct View {
  Address primary{};
  Instance state{.claims_primary = true};
  std::vector<Instance> replicas{};
  bool has_quorum{true};
  std::string warning{};

  [[nodiscard]] bool is_failing_over() const {
    return has_flag(state.flags, "failover_in_progress") || has_flag(state.flags, "o_down");
  }

  /// Whether it could get the votes to replace the primary, and is on its way to asking for them.
  [[nodiscard]] bool misses_primary() const { return has_quorum && state.silent >= out_of_touch; }

  /// Whether it would know by now if the primary had been replaced.
  [[nodiscard]] bool is_informed() const {
    return has_quorum && state.claims_primary && state.silent < out_of_touch;
  }
};

bool is_denied(const Reply& reply) {
  return reply.is(Reply::Type::error) && net::to_failure(reply, "SENTINEL").code == Errc::denied;
}

bool hears_majority(const std::vector<Instance>& peers) {
  const auto is_heard = [](const Instance& peer) { return peer.silent < out_of_touch; };
  const auto heard = static_cast<std::size_t>(std::count_if(peers.begin(), peers.end(), is_heard));
  return 2 * (heard + 1) > peers.size() + 1;
}

/// Sentinels list a replica for ever, be it long dead, or a deposed primary that has yet to follow.
bool looks_gone(const Instance& replica) {
  return !replica.seen_following || replica.silent >= replica_grace || replica.unlinked >= replica_grace;
}

Result<View> ask(Contact& sentinel, const std::string& service, const std::stop_token& stop) {
  std::vector<Question> questions;
  for (const char* topic : {"GET-MASTER-ADDR-BY-NAME", "MASTER", "REPLICAS", "SENTINELS", "CKQUORUM"}) {
    questions.push_back({"SENTINEL", topic, service});
  }
  const auto replies = sentinel.ask(questions, stop);
  if (!replies) return replies.failure();

  const Reply& named = replies->front();
  if (named.is(Reply::Type::error)) {
    return sentinel.blame(net::to_failure(named, "SENTINEL GET-MASTER-ADDR-BY-NAME"));
  }
  if (named.is(Reply::Type::nil)) {
    return sentinel.blame({Errc::invalid_argument, "knows no primary named '" + printable(service) + "'"});
  }
  const std::optional<Address> primary = parse_primary_address(named);
  if (!primary) return sentinel.blame({Errc::protocol_error, "gave no usable address for the primary"});

  View view;
  view.primary = *primary;
  view.replicas = parse_instances((*replies)[2]);
  view.state = parse_instance((*replies)[1]).value_or(view.state);
  view.has_quorum = hears_majority(parse_instances((*replies)[3])) && !replies->back().complains("NOQUORUM");
  for (std::size_t i = 1; i < questions.size(); ++i) {
    if (!is_denied((*replies)[i])) continue;
    view.warning = "SENTINEL " + questions[i][1] + " is denied, so a failover under way may go unnoticed";
  }
  return view;
}

class Sentinel final : public Watcher {
 public:
  explicit Sentinel(const net::Dialer& dialer) : Watcher{dialer}, sentinels_{dialer, net::Peer::sentinel} {}

  Result<Map> discover(const std::stop_token& stop) override {
    look_again_in(refresh_period);
    const Result<View> view = consult(stop);
    if (!view) return view.failure();
    if (!view->is_informed()) sentinels_.rotate();
    replicas_ = expected_replicas(*view, stop);
    primary_ = view->primary;
    epoch_ = view->state.epoch;
    return Map{Sharding::none, {Shard{primary_}}, view->warning};
  }

 private:
  const std::string& service() const noexcept { return dialer().settings().service; }

  Result<View> consult(const std::stop_token& stop) {
    std::optional<View> best;
    std::size_t views = 0;
    const auto attempt = [&](Contact& sentinel) -> Result<Done> {
      // First, so that no announcement falls between the answer and the subscription.
      if (Result<Done> subscribed = subscribe(sentinel.address(), stop); !subscribed) return subscribed;
      Result<View> view = ask(sentinel, service(), stop);
      if (!view) return view.failure();
      if (view->primary != primary_ && role_of(view->primary, stop) == net::Role::replica) {
        return sentinel.blame({Errc::unavailable, "names " + to_string(view->primary) + ", a replica"});
      }
      if (!best || view->state.epoch > best->state.epoch) best = std::move(*view);
      ++views;
      if (best->state.epoch < epoch_) return sentinel.blame({Errc::unavailable, "has missed a failover"});
      return Done{};
    };
    const Result<Done> outcome = sentinels_.try_each(attempt, stop);
    // An old epoch is believed only from a majority and if no sentinel has a newer one, as when all were set
    // up anew. A minority may have been cut off together with a primary that has been deposed since.
    if (!outcome && 2 * views <= dialer().settings().addresses.size()) return outcome.failure();
    return std::move(*best);
  }

  Result<Done> subscribe(const Address& address, const std::stop_token& stop) {
    if (subscribed_to_ == address) return Done{};
    Contact sentinel{dialer(), address, net::Peer::sentinel};
    const auto replies = sentinel.ask({{"SUBSCRIBE", "+switch-master"}}, stop);
    if (!replies) return replies.failure();
    subscribed_to_ = address;
    announcements_ = replies->front().is(Reply::Type::array) ? sentinel.detach() : nullptr;
    return Done{};
  }

  bool listen(TimePoint deadline, const std::stop_token& stop) override {
    while (announcements_) {
      const Result<Reply> message = announcements_->await_reply(deadline, stop);
      if (message && (*message)[2].text.starts_with(service() + ' ')) return true;
      if (stop.stop_requested() || Clock::now() >= deadline) return false;
      if (message) continue;
      announcements_.reset();
      subscribed_to_ = {};
      look_again_in(0s);
    }
    return Watcher::listen(deadline, stop);
  }

  // One that looks gone from here may lead the other side of a partition. So it is left out only on the
  // word of the sentinels, and then stays out until it is back.
  std::vector<Address> expected_replicas(const View& view, const std::stop_token& stop) {
    const auto was_left_out = [&](const Address& address) {
      return view.primary == primary_ && std::count(replicas_.begin(), replicas_.end(), address) == 0;
    };
    std::vector<Address> expected;
    std::vector<Address> doubtful;
    for (const Instance& replica : view.replicas) {
      if (replica.address == view.primary) continue;
      if (!looks_gone(replica)) {
        expected.push_back(replica.address);
      } else if (!was_left_out(replica.address)) {
        doubtful.push_back(replica.address);
      }
    }
    if (!doubtful.empty() && !(view.is_informed() && vouches_for(view.primary, replica_grace, stop))) {
      expected.insert(expected.end(), doubtful.begin(), doubtful.end());
    }
    return expected;
  }

  std::optional<std::vector<Address>> replicas_of(const Address& primary) const override {
    return primary == primary_ ? std::optional{replicas_} : std::nullopt;
  }

  // Only the sentinel that leads a failover knows of it before it is over, so every one is asked.
  bool vouches_for(const Address& primary, Clock::duration /*missing_for*/,
                   const std::stop_token& stop) override {
    const std::vector<Address>& addresses = dialer().settings().addresses;
    std::size_t agreeing = 0;
    bool informed = false;
    bool seems_informed = false;
    for (const Address& address : addresses) {
      Contact sentinel = witness(address, net::Peer::sentinel);
      const Result<View> view = ask(sentinel, service(), stop);
      if (!view) continue;
      if (view->primary != primary || view->is_failing_over() || view->misses_primary()) return false;
      ++agreeing;
      if (view->is_informed()) (view->warning.empty() ? informed : seems_informed) = true;
    }
    // One that may not tell all could be cut off from the rest without showing it.
    return informed || (seems_informed && 2 * agreeing > addresses.size());
  }

  Contacts sentinels_;
  Address subscribed_to_;
  net::ConnectionPtr announcements_;  ///< Empty if the subscription was denied.
  Address primary_;
  std::int64_t epoch_{0};
  std::vector<Address> replicas_;
};

}  // namespace

std::unique_ptr<Topology> make_sentinel(const net::Dialer& dialer) {
  return std::make_unique<Sentinel>(dialer);
}

}  // namespace redislock::route
