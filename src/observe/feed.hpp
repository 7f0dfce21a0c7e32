#pragma once

#include <cstdint>
#include <memory>
#include <redislock/event.hpp>
#include <thread>

#include "observe/note.hpp"

namespace redislock::observe {

/// Carries events to an observer, through a bounded queue and a thread of its own.
class Feed {
 public:
  explicit Feed(Observer observer);
  ~Feed() { stop(); }

  /// Any thread may call these two.
  void push(const Note& note) noexcept;
  [[nodiscard]] std::uint64_t dropped() const noexcept;

  /// Gives the observer two seconds for the events that are left, and drops the rest.
  void stop();

 private:
  /// Shared with the thread, which outlives the feed if the observer itself ends the client.
  class Queue;

  std::shared_ptr<Queue> queue_;
  std::jthread thread_;
};

}  // namespace redislock::observe
