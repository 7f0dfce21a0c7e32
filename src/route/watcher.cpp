#include "route/watcher.hpp"

#include <algorithm>

#include "support/thread.hpp"

namespace redislock::route {
namespace {

using Verdict = net::Census::Verdict;

std::optional<net::Role> count(Contact server, net::Census& census, const std::stop_token& stop) {
  for (;;) {
    const auto words = census.question(never);
    const TimePoint asked_at = Clock::now();
    const auto replies = server.ask({Question{words.begin(), words.end()}}, stop);
    if (!replies) return std::nullopt;
    const Verdict verdict = census.answer(words, replies->front(), asked_at);
    if (verdict == Verdict::counted) return net::Role::primary;
    if (verdict == Verdict::demoted) return net::Role::replica;
    if (verdict == Verdict::unknowable) return std::nullopt;
  }
}

}  // namespace

bool Watcher::await_change(TimePoint deadline, const std::stop_token& stop) {
  if (!listen(deadline, stop) && Clock::now() < due_) return false;
  due_ = never;
  return true;
}

bool Watcher::listen(TimePoint deadline, const std::stop_token& stop) {
  sleep_until(deadline, stop);
  return false;
}

void Watcher::review(const net::Address& primary, net::Census& census, const std::stop_token& stop) {
  const std::optional<std::vector<net::Address>> replicas = replicas_of(primary);
  if (!replicas) return;
  census.expect(*replicas);

  const std::optional<TimePoint> since = census.short_since();
  if (!since) return;
  look_again_in(0s);  // Replicas that fall silent are the first sign of a failover.
  const TimePoint now = Clock::now();
  if (now - *since < replica_grace) return;

  // An idle client's last count is old, and the replica may be back.
  if (count(witness(primary), census, stop) != net::Role::primary || !census.short_since()) return;
  if (now - *since < rival_patience) {
    const std::vector<net::Address> missing = census.missing();
    const auto leads = [&](const net::Address& one) { return role_of(one, stop) == net::Role::primary; };
    if (std::any_of(missing.begin(), missing.end(), leads)) return;
  }
  if (vouches_for(primary, now - *since, stop) && !stop.stop_requested()) {
    census.write_off(now - replica_grace);
  }
}

Contact Watcher::witness(const net::Address& address, net::Peer peer) const {
  return Contact{dialer_, address, peer, dialer_.settings().options.connect_timeout / 2};
}

std::optional<net::Role> Watcher::role_of(const net::Address& address, const std::stop_token& stop) const {
  net::Census census{std::nullopt};
  return count(witness(address), census, stop);
}

std::unique_ptr<Topology> make_topology(const net::Dialer& dialer) {
  const net::Deployment deployment = dialer.settings().deployment;
  if (deployment == net::Deployment::sentinel) return make_sentinel(dialer);
  return deployment == net::Deployment::cluster ? make_cluster(dialer) : make_endpoint(dialer);
}

}  // namespace redislock::route
