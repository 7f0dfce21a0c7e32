// The part of `Router` that finds the primaries. That blocks, so it has a thread of its own.

#include <algorithm>

#include "route/router.hpp"
#include "support/thread.hpp"

namespace redislock::route {
namespace {

constexpr auto review_interval = 500ms;

/// However many requests fail, the deployment is not asked more often than this.
constexpr auto discovery_spacing = 100ms;

}  // namespace

void Router::stop() {
  {
    const std::scoped_lock lock{mutex_};
    stopped_ = true;
  }
  if (scout_.joinable()) {
    scout_.request_stop();
    scout_.join();
  }
  const Cork cork;
  std::unique_lock lock{mutex_};
  for (net::Request& request : std::exchange(unrouted_, {})) send(std::move(request));
  const std::vector<NodePtr> nodes = directory_.nodes();
  lock.unlock();
  for (const NodePtr& node : nodes) node->retire(shut());
}

void Router::want_new_map() {
  if (!std::exchange(stale_, true)) nap_.request_stop();
}

void Router::scout(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (await_need(stop)) discover(stop);
    std::unique_lock lock{mutex_};
    const std::vector<NodePtr> nodes = directory_.nodes();
    lock.unlock();
    for (const NodePtr& node : nodes) topology_->review(node->address(), node->census(), stop);
  }
}

bool Router::await_need(const std::stop_token& stop) {
  const auto due = [&] {
    return directory_.empty() ? breaker_.next_probe() : stale_ ? next_discovery_ : never;
  };
  std::unique_lock lock{mutex_};
  const TimePoint now = Clock::now();
  const TimePoint wake = std::min(due(), now + review_interval);
  if (wake <= now) return true;
  std::stop_source nap = nap_ = {};
  const bool mapped = !directory_.empty();
  lock.unlock();

  const std::stop_callback interrupt{stop, [&] { nap.request_stop(); }};
  if (mapped) return topology_->await_change(wake, nap.get_token());
  sleep_until(wake, nap.get_token());
  return false;
}

void Router::discover(const std::stop_token& stop) {
  const TimePoint started = Clock::now();
  std::unique_lock lock{mutex_};
  stale_ = false;
  lock.unlock();
  const Result<Map> map = topology_->discover(stop);
  if (stop.stop_requested()) return;
  map ? install(*map, stop) : report(EventKind::error, to_string(settings_), map.failure());

  const Cork cork;
  const std::scoped_lock relock{mutex_};
  next_discovery_ = Clock::now() + discovery_spacing;
  if (map) return;
  // An old map is better than none: its primaries may well outlive the sentinels.
  breaker_.trip(map.failure(), started, Clock::now());
  for (net::Request& request : std::exchange(unrouted_, {})) refuse(std::move(request), map.failure());
}

void Router::install(const Map& map, const std::stop_token& stop) {
  if (!map.warning.empty()) warn(map.warning);
  std::unique_lock lock{mutex_};
  const std::vector<NodePtr> known = directory_.nodes();
  const std::vector<NodePtr> nodes = directory_.nodes_for(map);
  lock.unlock();
  for (const NodePtr& node : nodes) {
    if (std::ranges::count(known, node) == 0) topology_->review(node->address(), node->census(), stop);
  }

  Directory::Change change;
  {
    const Cork cork;
    const std::scoped_lock relock{mutex_};
    if (directory_.empty() && map.sharding == Sharding::none && !standing_channel_.empty()) {
      directory_.listen(standing_channel_);
    }
    change = directory_.install(map, nodes);
    for (net::Request& request : std::exchange(unrouted_, {})) send(std::move(request));
  }
  const Cork cork;
  for (const NodePtr& node : change.dropped) node->retire({Errc::unavailable, "it is no longer a primary"});
  if (change.keys_moved) listener_.reconnected();
}

}  // namespace redislock::route
