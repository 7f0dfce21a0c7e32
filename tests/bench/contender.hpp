// The ways to lock that the benchmark compares.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lane.hpp"

namespace redislock::bench {

enum class Topology { single, sentinel, cluster, tls };

/// What a worker process knows of its row.
struct Setup {
  Load load;
  Topology topology{};
  std::vector<std::string> urls;  ///< One, or one for each server of a `RedLock`.
  std::uint16_t port{0};          ///< Of a primary, on 127.0.0.1.
  std::string ca_file;
};

/// Runs pairs on every lane until the round is over.
using Play = std::function<void(std::span<Lane>)>;

struct Contender {
  std::string name;
  /// Called once in each worker process, so connections last from round to round.
  std::function<Play(const Setup&)> prepare;
  int lanes{0};  ///< In place of the row's, if positive.
};

/// Gives each lane a thread that repeats `pair`.
Play on_threads(std::function<void(Lane&)> pair);

/// Runs a program to its end, without output, and charges its CPU time to the client.
void run_program(Lane& lane, std::vector<std::string> arguments);

/// The usual hand-written lock on hiredis.
Contender recipe();
/// The same in a shell script: redis-cli, `true`, redis-cli.
Contender shell_recipe();
/// The pause between tries of the baselines that have to loop.
inline constexpr auto retry_pause = 1ms;

/// redis-plus-plus, by `try_lock` and by `lock`, and its version. Empty if it is not installed.
std::vector<Contender> red_mutexes();
std::string red_mutex_version();

enum class Primitive { lock, fair, reentrant, read, write, read_write, semaphore, multi_lock, red_lock };

enum class Style {
  guard,
  fenced,  ///< A guard, and its fencing token.
  scoped_lock,
  async_release,
  callbacks,
  coroutines,
  asio,  ///< Handlers on an `io_context` that one thread runs.
  with_lock,
  // These choose their own primitive.
  run_once,
  run_once_callbacks,
  run_once_coroutines,
  run_once_asio,
  load_once,
  election,
  latch,
  // Only the wait has these forms, so a thread arms and counts down, and then waits for the result.
  latch_callback,
  latch_coroutine,
  latch_asio,
  command,  ///< A plain lock, unless the primitive is `read`, `write` or `semaphore`.
  command_once_per,
};

enum class Counting { on, off };

struct Use {
  Style style{Style::guard};
  Primitive primitive{Primitive::lock};
  int lanes{0};
  int crowd{0};  ///< Further holders that keep the name throughout.
  Counting metrics{Counting::on};
};

Contender library(const Use& use = {}, std::string name = "redislock");

}  // namespace redislock::bench
