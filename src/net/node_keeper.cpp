// The part of `Node` that makes and drops connections. Dialling blocks, so it has a thread of its own.

#include <algorithm>

#include "net/node.hpp"
#include "net/vetting.hpp"
#include "support/thread.hpp"

namespace redislock::net {
namespace {

/// Keeps a server that drops each connection at once from being dialled in a tight loop.
constexpr auto redial_spacing = 10ms;

/// After a connection was refused although others work, as at `maxclients`.
constexpr auto spare_spacing = 1s;

}  // namespace

void Node::reconnect(const Failure& cause) {
  const std::scoped_lock lock{mutex_};
  if (up_) drop_connections(cause);
}

void Node::retire(const Failure& cause) {
  {
    const std::scoped_lock no_report{report_mutex_};
    const std::scoped_lock lock{mutex_};
    retired_ = cause;
    up_ = false;
    drop_connections(cause);
    refuse(backlog_.take_all(), cause);
  }
  if (!keeper_.joinable()) return;
  keeper_.request_stop();
  keeper_.join();
  subscriber_->stop();
  shared_.reactor.remove(nudge_);
  for (const Lane& lane : lanes_) shared_.reactor.remove(lane.watch);
}

void Node::drop_connections(const Failure& cause) {
  ++generation_;
  last_cause_ = cause;
  for (Lane& lane : lanes_) {
    if (lane.state != Lane::State::driven) close(lane, cause);
  }
  subscriber_->attach(nullptr);
  subscriber_up_ = false;
  census_.forget_freshness();
  quickest_answer_ = Clock::duration::max();
  next_dial_ = next_subscription_ = last_dial_ + redial_spacing;
  if (std::exchange(up_, false)) {
    health_.silent_since = Clock::now();
    report(&Owner::went_down, cause);
  }
}

void Node::report(void (Owner::*news)(const Node&, const Failure&), const Failure& cause) {
  Cork::defer([this, self = shared_from_this(), news, cause] {
    // This may be any thread, and nothing here keeps the owner alive past `retire`.
    const std::scoped_lock reporting{report_mutex_};
    if (!retired_) (shared_.owner.*news)(*this, cause);
  });
}

void Node::give_up(const Failure& cause, TimePoint trying_since) {
  health_.silent_since = std::min(health_.silent_since, trying_since);
  breaker_.trip(cause, trying_since, Clock::now());
  refuse(backlog_.take_all(), cause);
  report(&Owner::unreachable, cause);
}

void Node::start_keeper() {
  if (keeper_.joinable()) return keeper_needed_.notify_one();
  // It waits for the mutex, and so for the rest of this function.
  auto keeper = try_start_thread("rl-keeper", [this](const std::stop_token& stop) { keep(stop); });
  if (!keeper) return give_up(keeper.failure(), Clock::now());
  keeper_ = std::move(*keeper);
  const std::weak_ptr weak = weak_from_this();
  for (Lane& lane : lanes_) {
    lane.watch = shared_.reactor.add([this, weak, &lane] {
      if (const auto self = weak.lock()) resume(lane);
    });
  }
  nudge_ = shared_.reactor.add([this, weak] {
    if (const auto self = weak.lock()) nudge();
  });
  subscriber_->start([this, weak] {
    const auto self = weak.lock();
    if (!self) return;
    const std::scoped_lock lock{mutex_};
    subscriber_up_ = false;
    subscriber_lost_ = true;
    keeper_needed_.notify_one();
  });
  health_.silent_since = Clock::now();
}

void Node::keep(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock{mutex_};
    Lane* const vacant = std::ranges::find(lanes_, Lane::State::closed, &Lane::state);
    const auto lane_due = [&] {
      const bool wanted = !retired_ && std::ranges::count(lanes_, Lane::State::closed, &Lane::state) > 0;
      return wanted ? std::max(next_dial_, breaker_.next_probe()) : never;
    };
    const auto subscriber_due = [&] { return up_ && !subscriber_up_ ? next_subscription_ : never; };

    const TimePoint due = std::min(lane_due(), subscriber_due());
    if (const TimePoint now = Clock::now(); now < due) {
      keeper_needed_.wait_until(lock, stop, std::min(due, now + 1h),
                                [&] { return std::min(lane_due(), subscriber_due()) < due; });
    } else if (subscriber_due() == due) {
      open_subscriber(lock, stop);
    } else {
      open_lane(*vacant, lock, stop);
    }
  }
}

void Node::open_lane(Lane& lane, std::unique_lock<Mutex>& lock, const std::stop_token& stop) {
  const unsigned generation = generation_;
  const TimePoint started = last_dial_ = Clock::now();
  lock.unlock();
  Result<ConnectionPtr> connection = shared_.dialer.dial(address_, Peer::data_server, stop);
  const Settings& settings = shared_.dialer.settings();
  Result<ServerFacts> facts = connection ? vet(**connection, settings, stop) : connection.failure();
  if (facts && !deposed_.empty() && facts->replication_id == deposed_) {
    facts = Failure{Errc::unavailable, "the address still leads to a primary that has been replaced"};
  }
  // No request is sent before a lane is open, so no grant counts before the census knows the replicas.
  if (facts && census_.stranger()) {
    if (const auto replicas = cluster_replicas(**connection, address_, settings, stop)) {
      census_.introduce(*replicas);
    } else {
      facts = replicas.failure();
    }
  }
  // Only now, since a dial runs the credentials callback, which may wait for another client.
  const Cork cork;
  if (facts && !facts->warning.empty()) shared_.owner.warn(facts->warning);
  const std::scoped_lock relock{mutex_};
  if (generation != generation_) return;

  if (!facts) {
    const bool others_work = std::ranges::any_of(lanes_, [&](const Lane& other) {
      return other.state != Lane::State::closed && &other != &lanes_.back();
    });
    if (up_ && others_work) {
      next_dial_ = Clock::now() + spare_spacing;
      return;
    }
    if (up_) drop_connections(facts.failure());
    if (!breaker_.pardons(facts.failure(), started, Clock::now())) give_up(facts.failure(), started);
    return;
  }

  // Another server at the same address: the older connections are dead, or lead to the wrong one.
  if (up_ && facts->run_id != health_.run_id) {
    drop_connections({Errc::unavailable, "the server was replaced"});
  }
  health_ = {facts->run_id, facts->started};
  lane.connection = std::move(*connection);
  lane.generation = generation_;
  vacate(lane, Lane::State::idle);
  breaker_.reset();
  if (!std::exchange(up_, true)) Cork::defer([this] { shared_.owner.came_up(*this); });
}

void Node::open_subscriber(std::unique_lock<Mutex>& lock, const std::stop_token& stop) {
  const unsigned generation = generation_;
  const TimePoint started = Clock::now();
  lock.unlock();
  Result<ConnectionPtr> connection = shared_.dialer.dial(address_, Peer::data_server, stop);
  const Cork cork;
  const std::scoped_lock relock{mutex_};
  if (generation != generation_) return;

  // Some proxies hang up on every SUBSCRIBE.
  if (started - next_subscription_ > 10s) subscriber_backoff_ = {};
  next_subscription_ = Clock::now() + subscriber_backoff_.next();
  subscriber_up_ = static_cast<bool>(connection);
  if (connection) subscriber_->attach(std::move(*connection));

  // The subscriber is the one connection that is always read, so it is the first to know of a restart. Of one
  // that came before it was open, only the lanes can tell.
  if (std::exchange(subscriber_lost_, false)) Cork::defer([this] { shared_.owner.interrupted(); });
  for (Lane& lane : lanes_) {
    if (lane.state != Lane::State::idle) continue;
    const auto received = lane.connection->receive(lane.replies, Patience::none);
    if (!received) return drop_connections(received.failure());
  }
}

}  // namespace redislock::net
