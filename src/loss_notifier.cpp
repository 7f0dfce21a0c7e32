#include "loss_notifier.hpp"

#include "support/thread.hpp"

namespace redislock {
namespace {

/// Well within the margin by which a hold ends before its lease.
constexpr auto longest_stall = 2ms;

}  // namespace

LossNotifier::LossNotifier(net::Reactor& reactor)
    : reactor_{reactor}, alarm_{reactor.add([this] { check_progress(); })} {}

void LossNotifier::announce(std::stop_source lost) {
  const std::scoped_lock lock{notices_->mutex};
  notices_->waiting.push_back(std::move(lost));
  if (notices_->threads == 0) add_thread();
  reactor_.wake_at(alarm_, Clock::now() + longest_stall);
}

void LossNotifier::check_progress() {
  const std::scoped_lock lock{notices_->mutex};
  if (notices_->waiting.empty()) return;
  if (!std::exchange(notices_->progressed, false) && notices_->firing == notices_->threads) add_thread();
  reactor_.wake_at(alarm_, Clock::now() + longest_stall);
}

void LossNotifier::add_thread() {
  ++notices_->threads;
  start_thread("rl-loss", [notices = notices_](const std::stop_token& /*never*/) {
    std::unique_lock lock{notices->mutex};
    while (!notices->waiting.empty()) {
      std::stop_source lost = std::move(notices->waiting.front());
      notices->waiting.pop_front();
      notices->progressed = true;
      ++notices->firing;
      lock.unlock();
      lost.request_stop();
      lock.lock();
      --notices->firing;
    }
    --notices->threads;
  }).detach();
}

}  // namespace redislock
