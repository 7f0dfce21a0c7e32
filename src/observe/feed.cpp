#include "observe/feed.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "support/basics.hpp"
#include "support/thread.hpp"

namespace redislock::observe {
namespace {

constexpr std::size_t capacity = 65536;
constexpr auto last_call = 2s;

Event to_event(const Note& note) {
  return {.kind = note.kind,
          .name = std::string{note.name},
          .owner = std::string{note.owner},
          .server = std::string{note.server},
          .wait = note.wait,
          .hold = note.hold,
          .error = note.error == Errc{} ? std::error_code{} : make_error_code(note.error),
          .message = std::string{note.message}};
}

}  // namespace

class Feed::Queue {
 public:
  void push(const Note& note) noexcept {
    try {
      Event event = to_event(note);
      const std::scoped_lock lock{mutex_};
      if (closed()) return;
      if (events_.size() < capacity) {
        events_.push_back(std::move(event));
        changed_.notify_one();
      } else {
        ++dropped_;
      }
    } catch (const std::bad_alloc&) {
      ++dropped_;
    }
  }

  /// Returns whether it was open.
  bool close() {
    const std::scoped_lock lock{mutex_};
    if (closed()) return false;
    deadline_ = Clock::now() + last_call;
    changed_.notify_one();
    return true;
  }

  void deliver_to(const Observer& observer) {
    for (std::vector<Event> batch; take(batch); batch.clear()) {
      for (const Event& event : batch) deliver(event, observer);
    }
  }

  [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_; }

 private:
  [[nodiscard]] bool closed() const noexcept { return deadline_.load() != never; }

  bool take(std::vector<Event>& batch) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return closed() || !events_.empty(); });
    batch.swap(events_);
    return !batch.empty();
  }

  void deliver(const Event& event, const Observer& observer) {
    if (closed() && Clock::now() >= deadline_.load()) {
      ++dropped_;
      return;
    }
    try {
      observer(event);
    } catch (...) {
      // The only one to tell would be the observer.
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> events_;
  std::atomic<TimePoint> deadline_{never};
  std::atomic<std::uint64_t> dropped_{0};
};

Feed::Feed(Observer observer)
    : queue_{std::make_shared<Queue>()},
      thread_{start_thread("rl-observer", [queue = queue_, observer = std::move(observer)](
                                              const std::stop_token&) { queue->deliver_to(observer); })} {}

void Feed::push(const Note& note) noexcept { queue_->push(note); }

std::uint64_t Feed::dropped() const noexcept { return queue_->dropped(); }

void Feed::stop() {
  if (!queue_->close()) return;
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

}  // namespace redislock::observe
