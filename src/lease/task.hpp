#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "support/basics.hpp"
#include "support/list.hpp"
#include "support/timers.hpp"

namespace redislock::lease {

class Engine;

/// A call that the engine has begun and must conclude: a waiter, an errand or an alarm. It keeps itself alive
/// meanwhile. All members but `heed` are for use within a `Step`.
class Task : public Timer, public Link<Task>, public std::enable_shared_from_this<Task> {
 public:
  /// Only calls count towards `ClientOptions::max_pending`.
  enum class Kind : std::uint8_t { call, background };

  Task(Engine& engine, Kind kind) : engine_{engine}, kind_{kind} {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// Has `stop` cancel the task. It must be called outside a step, before the task begins.
  void heed(const std::stop_token& stop);

  /// The engine has closed, or is draining.
  virtual void close() = 0;

  /// The outage that the task may be sitting out could be over.
  virtual void retry_now() {}

 protected:
  virtual void cancel() = 0;

  /// Returns false, having called `cancel`, if the stop token has fired already.
  [[nodiscard]] bool begin();

  /// Ends the task, and calls `deliver` when the step is over.
  void conclude();
  virtual void deliver() = 0;

  [[nodiscard]] bool concluded() const noexcept { return stage_ == Stage::concluded; }

  template <class Derived>
  [[nodiscard]] std::shared_ptr<Derived> share(Derived& /*self*/) {
    return std::static_pointer_cast<Derived>(shared_from_this());
  }

  Engine& engine_;

 private:
  enum class Stage : std::uint8_t { fresh, stopped, running, concluded };

  struct OnStop {
    Task* task;
    void operator()() const;
  };

  std::shared_ptr<Task> self_;
  std::optional<std::stop_callback<OnStop>> on_stop_;
  Stage stage_{Stage::fresh};
  Kind kind_;
};

/// Calls `callback` once: after `delay`, or early if `stop` fires or the client shuts down.
void set_alarm(std::shared_ptr<Engine> engine, Duration delay, const std::stop_token& stop,
               Function<void()> callback);

}  // namespace redislock::lease
