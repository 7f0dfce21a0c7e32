#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "lease/task.hpp"
#include "lease/terms.hpp"
#include "net/request.hpp"
#include "support/backoff.hpp"

namespace redislock::lease {

struct Answer {
  net::Reply reply;  ///< Never an error.
  TimePoint sent;
};

/// One command, sent again for as long as an outage lasts, up to a deadline.
class Errand final : public Task {
 public:
  enum class Purpose {
    call,     ///< A user's, which closing the client refuses.
    hold,     ///< For a hold, which outlasts that. It then gets one attempt.
    cleanup,  ///< Gives something back. Nobody waits for it but a client that shuts down.
  };

  /// Copies the text of `command`. Failures name neither the lock nor the server. `done` may be empty.
  Errand(std::shared_ptr<Engine> engine, const net::Command& command, Purpose purpose,
         Completion<Answer> done);

  /// Within a step. There is always one attempt.
  void start(Duration patience);

 private:
  void send();
  void answered(const net::Response& response);
  void finish(Result<Answer> result);
  [[nodiscard]] bool on_last_attempt() const noexcept;

  void expire() override { send(); }
  void cancel() override;
  void close() override;
  void retry_now() override;
  void deliver() override;

  std::shared_ptr<Engine> shared_;
  net::Command command_;
  std::array<std::string, 1 + std::tuple_size_v<decltype(net::Command::arguments)>> text_;
  Purpose purpose_;
  Completion<Answer> done_;
  std::optional<Result<Answer>> result_;
  TimePoint deadline_;
  TimePoint sent_;
  Backoff backoff_;
  bool in_flight_{false};
};

/// If an outage kept `command` from giving something back, goes on trying in the background for as long as
/// that thing could last. Within a step.
void keep_trying(const Terms& terms, const net::Command& command, const net::Response& first,
                 Duration lifetime);

}  // namespace redislock::lease
