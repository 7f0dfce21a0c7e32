#include "net/reactor.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

#include "support/cork.hpp"
#include "support/thread.hpp"

namespace redislock::net {
namespace {

constexpr Reactor::Id alarm_id = 0;

}  // namespace

Reactor::Reactor()
    : epoll_{epoll_create1(EPOLL_CLOEXEC)}, alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)} {
  epoll_event event{EPOLLIN, {.u64 = alarm_id}};
  if (!epoll_ || !alarm_ || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, alarm_.get(), &event) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Error{Errc::unavailable, "cannot make an event loop: " + cause};
  }
  thread_ = start_thread("rl-reactor", [this](const std::stop_token& stop) { run(stop); });
}

Reactor::~Reactor() { stop(); }

Reactor::Id Reactor::add(std::function<void()> callback) {
  const std::scoped_lock lock{mutex_};
  entries_[++last_id_].callback = std::make_shared<const std::function<void()>>(std::move(callback));
  return last_id_;
}

void Reactor::remove(Id id) {
  const std::scoped_lock lock{mutex_};
  entries_.erase(id);
}

void Reactor::watch(Id id, int descriptor, Interest interest) const {
  epoll_event event{EPOLLONESHOT, {.u64 = id}};
  if (interest != Interest::none) event.events |= EPOLLIN;
  if (interest == Interest::input_or_room) event.events |= EPOLLOUT;
  // Should both fail, the caller's deadline reports it.
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event) != 0) {
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event);
  }
}

void Reactor::wake_at(Id id, TimePoint time) {
  const std::scoped_lock lock{mutex_};
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return;
  entry->second.due = time;
  if (time < alarm_time_) set_alarm(time);
}

void Reactor::stop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock{mutex_};
    thread_.request_stop();
    set_alarm(Clock::now());
  }
  thread_.join();
}

void Reactor::run(const std::stop_token& stop) {
  std::array<epoll_event, 32> events{};
  while (!stop.stop_requested()) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    for (int index = 0; index < count; ++index) {
      const Id id = events[static_cast<std::size_t>(index)].data.u64;
      id == alarm_id ? call_those_due() : call(id);
    }
  }
}

void Reactor::call(Id id) {
  Callback callback;
  {
    const std::scoped_lock lock{mutex_};
    const auto entry = entries_.find(id);
    if (entry == entries_.end()) return;
    callback = entry->second.callback;
  }
  const Cork cork;
  (*callback)();
}

void Reactor::call_those_due() {
  std::vector<Id> due;
  {
    const std::scoped_lock lock{mutex_};
    const TimePoint now = Clock::now();
    TimePoint next = never;
    for (auto& [id, entry] : entries_) {
      if (entry.due <= now) {
        entry.due = never;
        due.push_back(id);
      }
      next = std::min(next, entry.due);
    }
    set_alarm(next);
  }
  for (const Id id : due) call(id);
}

// Setting the timer also clears its readiness, so it is never read.
void Reactor::set_alarm(TimePoint time) {
  alarm_time_ = time;
  itimerspec setting{};
  if (time != never) {
    const auto since_boot = std::max<std::chrono::nanoseconds>(time.time_since_epoch(), 1ns);
    setting.it_value = {static_cast<time_t>(since_boot / 1s), static_cast<long>((since_boot % 1s).count())};
  }
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace redislock::net
