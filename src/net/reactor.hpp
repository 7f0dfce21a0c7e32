#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "net/socket.hpp"
#include "support/basics.hpp"

namespace redislock::net {

enum class Interest { none, input, input_or_room };

/// The one thread that waits for sockets and timers. Its callbacks run under a `Cork`, must not block, and
/// must tolerate a call for no reason. Any thread may use it.
class Reactor {
 public:
  using Id = std::uint64_t;

  /// Throws `Errc::unavailable`.
  Reactor();
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;
  ~Reactor();

  [[nodiscard]] Id add(std::function<void()> callback);
  /// A call that has begun may still be running afterwards.
  void remove(Id id);

  /// Calls back once, when `descriptor` is ready.
  void watch(Id id, int descriptor, Interest interest) const;
  /// Calls back once, at `time`, in place of any time that was asked for before.
  void wake_at(Id id, TimePoint time);

  void stop();

 private:
  using Callback = std::shared_ptr<const std::function<void()>>;

  struct Entry {
    Callback callback;
    TimePoint due{never};
  };

  void run(const std::stop_token& stop);
  void call(Id id);
  void call_those_due();
  void set_alarm(TimePoint time);

  const Descriptor epoll_;
  const Descriptor alarm_;
  std::mutex mutex_;
  std::unordered_map<Id, Entry> entries_;
  Id last_id_{0};
  TimePoint alarm_time_{never};
  std::jthread thread_;
};

}  // namespace redislock::net
