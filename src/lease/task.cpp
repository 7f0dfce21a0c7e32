#include "lease/task.hpp"

#include "lease/engine.hpp"

namespace redislock::lease {

void Task::heed(const std::stop_token& stop) {
  if (stop.stop_possible()) on_stop_.emplace(stop, OnStop{this});
}

// The end of the step may destroy both the task and this object.
void Task::OnStop::operator()() const {
  const Step step{task->engine_};
  if (task->stage_ == Stage::fresh) task->stage_ = Stage::stopped;
  if (task->stage_ == Stage::running) task->cancel();
}

bool Task::begin() {
  const bool stopped = std::exchange(stage_, Stage::running) == Stage::stopped;
  self_ = shared_from_this();
  engine_.tasks_.push_back(*this);
  if (kind_ == Kind::call) ++engine_.pending_calls_;
  if (stopped) cancel();
  return !stopped;
}

void Task::conclude() {
  stage_ = Stage::concluded;
  engine_.timers().cancel(*this);
  engine_.tasks_.erase(*this);
  if (kind_ == Kind::call) --engine_.pending_calls_;
  Cork::defer([self = std::move(self_)] {
    // Waits for a callback on another thread, which may be waiting for the mutex: so not within the step.
    self->on_stop_.reset();
    self->deliver();
  });
}

namespace {

class Alarm final : public Task {
 public:
  Alarm(std::shared_ptr<Engine> engine, Function<void()> callback)
      : Task{*engine, Kind::background}, shared_{std::move(engine)}, callback_{std::move(callback)} {}

  void start(Duration delay) {
    if (!begin()) return;
    engine_.timers().set(*this, engine_.now() + delay);
    close();
  }

 private:
  void expire() override { conclude(); }
  void cancel() override { conclude(); }
  void deliver() override { std::exchange(callback_, {})(); }

  // Holds outlast `Client::close`, and so do their alarms.
  void close() override {
    if (engine_.phase() == Engine::Phase::draining) conclude();
  }

  std::shared_ptr<Engine> shared_;
  Function<void()> callback_;
};

}  // namespace

void set_alarm(std::shared_ptr<Engine> engine, Duration delay, const std::stop_token& stop,
               Function<void()> callback) {
  Engine& shared = *engine;
  const auto alarm = std::make_shared<Alarm>(std::move(engine), std::move(callback));
  alarm->heed(stop);
  const Step step{shared};
  alarm->start(delay);
}

}  // namespace redislock::lease
