#include "loss_notifier.hpp"

#include <algorithm>

#include "support/thread.hpp"

namespace redislock {
namespace {

/// Well within the margin by which a hold ends before its lease.
constexpr auto longest_stall = 2ms;

/// A thread that fires no more than this between two checks spends its time in callbacks.
constexpr std::size_t few_notices = 50;

/// Past this many, a thread is added only while all the others are stuck.
constexpr std::size_t many_threads = 128;

}  // namespace

LossNotifier::LossNotifier(net::Reactor& reactor)
    : reactor_{reactor}, alarm_{reactor.add([this] { check_progress(); })} {}

void LossNotifier::announce(std::stop_source lost) {
  const std::scoped_lock lock{notices_->mutex};
  notices_->waiting.push_back(std::move(lost));
  if (notices_->threads == 0) add_thread();
  if (notices_->waiting.size() == 1) reactor_.wake_at(alarm_, Clock::now() + longest_stall);
}

void LossNotifier::check_progress() {
  const std::scoped_lock lock{notices_->mutex};
  if (notices_->waiting.empty()) return;
  if (notices_->firing == notices_->threads) {
    const std::size_t fired = std::exchange(notices_->fired, 0);
    const std::size_t threads = notices_->threads;
    const bool doubles = threads < many_threads && fired <= threads * few_notices;
    const std::size_t more = std::max<std::size_t>(doubles ? threads : 0, fired == 0 ? 1 : 0);
    for (std::size_t added = 0; added < std::min(more, notices_->waiting.size()); ++added) add_thread();
  }
  reactor_.wake_at(alarm_, Clock::now() + longest_stall);
}

// If the system has no thread to give, the next check tries again.
void LossNotifier::add_thread() {
  auto thread = try_start_thread("rl-loss", [notices = notices_](const std::stop_token& /*never*/) {
    std::unique_lock lock{notices->mutex};
    while (!notices->waiting.empty()) {
      std::stop_source lost = std::move(notices->waiting.front());
      notices->waiting.pop_front();
      ++notices->fired;
      ++notices->firing;
      lock.unlock();
      lost.request_stop();
      lock.lock();
      --notices->firing;
    }
    --notices->threads;
  });
  if (!thread) return;
  ++notices_->threads;
  thread->detach();
}

}  // namespace redislock
