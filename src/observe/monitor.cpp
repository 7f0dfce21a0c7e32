#include "observe/monitor.hpp"

#include <utility>

namespace redislock::observe {

Monitor::Monitor(MetricsOptions metrics, Observer observer) : groups_{std::move(metrics)} {
  if (observer) feed_.emplace(std::move(observer));
}

void Monitor::record(const Note& note) noexcept {
  if (groups_.enabled()) ++client_events_[static_cast<std::size_t>(note.kind)];
  if (feed_) feed_->push(note);
}

Metrics Monitor::snapshot() const {
  Metrics metrics;
  groups_.read_into(metrics);
  for (const auto& counter : client_counters) {
    metrics.*counter.field = client_events_[static_cast<std::size_t>(counter.kind)];
  }
  if (feed_) metrics.dropped_events = feed_->dropped();
  return metrics;
}

void Monitor::stop() {
  if (feed_) feed_->stop();
}

}  // namespace redislock::observe
