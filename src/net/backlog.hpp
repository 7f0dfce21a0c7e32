#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <initializer_list>
#include <iterator>
#include <vector>

#include "net/request.hpp"

namespace redislock::net {

/// The requests that wait for a connection, in one queue for each kind that a connection may have to refuse.
class Backlog {
 public:
  enum Kind : std::size_t { quick, durable, ordered, renewal, kinds };

  /// Enough to make the system calls cheap, and few enough for Redis to work on one batch while this
  /// process works on another.
  static constexpr std::size_t most_per_batch = 256;

  void push(Request&& request) { queues_[kind_of(request.command)].push_back(std::move(request)); }

  [[nodiscard]] bool empty() const noexcept {
    return std::ranges::all_of(queues_, [](const auto& queue) { return queue.empty(); });
  }

  [[nodiscard]] bool has(Kind kind) const noexcept { return !queues_[kind].empty(); }

  [[nodiscard]] std::size_t size() const noexcept {
    std::size_t size = 0;
    for (const auto& queue : queues_) size += queue.size();
    return size;
  }

  /// Moves the oldest requests of one kind to `batch`. Returns whether there were any.
  bool take(Kind kind, std::vector<Request>& batch) {
    std::deque<Request>& queue = queues_[kind];
    if (queue.empty()) return false;
    const auto end = queue.begin() + static_cast<std::ptrdiff_t>(std::min(queue.size(), most_per_batch));
    batch.insert(batch.end(), std::make_move_iterator(queue.begin()), std::make_move_iterator(end));
    queue.erase(queue.begin(), end);
    return true;
  }

  [[nodiscard]] std::vector<Request> take_all(std::initializer_list<Kind> wanted = {quick, durable, ordered,
                                                                                    renewal}) {
    std::vector<Request> all;
    for (const Kind kind : wanted) {
      while (take(kind, all)) {
      }
    }
    return all;
  }

 private:
  static Kind kind_of(const Command& command) noexcept {
    if (command.traffic == Traffic::ordered) return ordered;
    if (command.traffic == Traffic::renewal) return renewal;
    return command.durability == Durability::replicas ? durable : quick;
  }

  std::array<std::deque<Request>, kinds> queues_;
};

}  // namespace redislock::net
