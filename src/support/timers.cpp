#include "support/timers.hpp"

namespace redislock {

void Timers::set(Timer& timer, TimePoint due) {
  if (due == never) return cancel(timer);
  if (timer.position_ == Timer::unset) {
    timer.position_ = static_cast<std::uint32_t>(heap_.size());
    heap_.emplace_back();
  }
  settle(timer.position_, {due, &timer});
}

void Timers::cancel(Timer& timer) noexcept {
  if (timer.position_ == Timer::unset) return;
  const std::size_t hole = std::exchange(timer.position_, Timer::unset);
  const Entry last = heap_.back();
  heap_.pop_back();
  if (hole < heap_.size()) settle(hole, last);
}

void Timers::hasten(Timer& timer, TimePoint due) {
  if (timer.position_ == Timer::unset || due < heap_[timer.position_].due) set(timer, due);
}

void Timers::expire_next() {
  Timer& timer = *heap_.front().timer;
  cancel(timer);
  timer.expire();
}

void Timers::settle(std::size_t position, Entry entry) noexcept {
  while (position > 0 && entry.due < heap_[(position - 1) / 2].due) {
    place(position, heap_[(position - 1) / 2]);
    position = (position - 1) / 2;
  }
  for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].due < heap_[child].due) ++child;
    if (entry.due <= heap_[child].due) break;
    place(position, heap_[child]);
    position = child;
  }
  place(position, entry);
}

void Timers::place(std::size_t position, Entry entry) noexcept {
  heap_[position] = entry;
  entry.timer->position_ = static_cast<std::uint32_t>(position);
}

}  // namespace redislock
