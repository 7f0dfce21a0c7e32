// What the processes of one contender share, and the view that one caller has of it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <utility>

namespace redislock::bench {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Ends a worker process from any thread or handler. The driver then reports the row as failed.
[[noreturn]] inline void fail(const std::string& why) {
  std::fprintf(stderr, "FAILED: %s\n", why.c_str());
  std::_Exit(EXIT_FAILURE);
}

enum class Names {
  fresh,     ///< Each is used once.
  repeated,  ///< Each is used by `deliveries` callers in a row.
  one,
  skewed,  ///< The name of rank k, of `skewed_names`, is drawn in proportion to about 1/k.
};
inline constexpr int deliveries = 8;
inline constexpr int skewed_names = 1000;

struct Load {
  int processes{1};
  int lanes{1};  ///< Threads, or async calls in flight, in each process.
  Names names{Names::fresh};
  std::chrono::microseconds hold{};
  std::size_t name_size{0};  ///< Shorter names are padded.
};

/// Waits are counted in 32 buckets for each power of two of nanoseconds.
inline constexpr std::size_t wait_buckets = 2048;

inline std::size_t bucket_of(std::chrono::nanoseconds wait) {
  const auto count = static_cast<std::uint64_t>(wait.count());
  const auto shift = static_cast<std::size_t>(std::bit_width(count >> 6));
  return shift * 32 + (count >> shift);
}

inline std::chrono::nanoseconds middle_of(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket / 32, 1) - 1;
  return std::chrono::nanoseconds{(((bucket - shift * 32) * 2 + 1) << shift) / 2};
}

/// Lives in shared memory, which starts as zeros.
struct Board {
  std::atomic<bool> running;
  std::atomic<std::uint64_t> violations;
  std::atomic<std::uint64_t> child_cpu_us;  ///< Of the programs that workers have run.
  alignas(64) std::atomic<std::uint64_t> tickets;
  alignas(64) std::array<std::atomic<std::uint64_t>, wait_buckets> waits;  ///< One count for each pair.
  std::array<std::atomic<std::int64_t>, skewed_names + 1> occupancy;
  std::array<std::atomic<std::uint64_t>, 1 << 16> done;  ///< The latest key that was done, plus one.
};

/// One thread, or one chain of async calls. A pair is `begin`, acquire, `work`, release, `end`.
class Lane {
 public:
  /// The most holders that `work` can admit together. Every number of sharers must divide it.
  static constexpr std::int64_t everyone = 1 << 20;

  /// Names start with `prefix`.
  Lane(Board& board, const Load& load, const std::string& prefix, std::size_t index)
      : board_{&board}, load_{load}, name_{prefix}, index_{index} {
    if (name_.size() < load.name_size) name_.resize(load.name_size, 'x');
    prefix_size_ = name_.size();
    name_ += '0';  // as `Names::one` will draw it
  }

  /// Calls `started` when the next pair begins.
  void on_start(std::function<void()> started) { started_ = std::move(started); }

  /// Draws the next name. False once the round is over.
  [[nodiscard]] bool begin() {
    if (started_) std::exchange(started_, {})();
    if (!running()) return false;
    key_ = draw();
    name_.resize(prefix_size_);
    name_ += std::to_string(key_);
    began_ = Clock::now();
    admitted_ = {};
    return true;
  }

  /// The protected code, in which `sharers` holders of this kind may be at once, with nobody else.
  void work(std::int64_t sharers = 1) {
    admitted_ = Clock::now();
    if (load_.names != Names::one && load_.names != Names::skewed) return;
    const std::int64_t share = everyone / sharers;
    if ((board_->occupancy.at(key_) += share) > everyone) ++board_->violations;
    std::this_thread::sleep_for(load_.hold);
    board_->occupancy.at(key_) -= share;
  }

  /// Protected code that must not have run for this name before.
  void work_once() {
    admitted_ = Clock::now();
    if (marker().exchange(key_ + 1) == key_ + 1) ++board_->violations;
  }
  [[nodiscard]] bool is_done() const { return marker() > key_; }

  /// A pair that had no work to do has waited until now.
  void end() {
    const auto wait = (admitted_ == Clock::time_point{} ? Clock::now() : admitted_) - began_;
    ++board_->waits[bucket_of(wait)];
    ++pairs_;
  }

  void add_child_cpu(std::chrono::microseconds time) { board_->child_cpu_us += time.count(); }

  [[nodiscard]] bool running() const { return board_->running; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] std::uint64_t pairs() const { return pairs_; }

 private:
  std::uint64_t draw() {
    if (load_.names == Names::fresh) return board_->tickets++;
    if (load_.names == Names::repeated) return board_->tickets++ / deliveries;
    if (load_.names == Names::one) return 0;
    return static_cast<std::uint64_t>(std::pow(skewed_names + 1, std::uniform_real_distribution{}(random_))) -
           1;
  }

  [[nodiscard]] std::atomic<std::uint64_t>& marker() const {
    return board_->done[key_ % board_->done.size()];
  }

  Board* board_;
  Load load_;
  std::string name_;
  std::size_t prefix_size_{0};
  std::size_t index_;
  std::function<void()> started_;
  std::minstd_rand random_{std::random_device{}()};
  std::uint64_t key_{0};
  std::uint64_t pairs_{0};
  Clock::time_point began_;
  Clock::time_point admitted_;
};

}  // namespace redislock::bench
