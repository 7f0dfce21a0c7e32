#pragma once

// The keeper is a process between this tool and the command. It is there for what the tool cannot do:
// stopping the command after the tool was killed or frozen.

#include <sys/socket.h>

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "posix.hpp"

namespace redislock::cli {

/// From the tool to the keeper.
struct Order {
  enum class Kind : std::int64_t {
    run_until,  ///< Let the command run until `deadline`. The first such order starts it.
    signal,     ///< Pass `signal` on. Before the start, it calls the command off.
    stop,       ///< The lock is lost.
    caught_up,  ///< Every signal that the tool had when the keeper asked has been sent.
  };

  enum class Source : std::int64_t {
    other,
    keyboard,  ///< The signal went to all of the tool's process group.
  };

  Kind kind{};
  Clock::time_point deadline{};
  std::uint64_t fencing_token{0};
  std::int64_t signal{0};
  Source source{};
};

/// From the keeper to the tool, once the command is gone.
struct Ending {
  enum class Cause {
    exited,
    stopped,
    undecided,  ///< The keeper asks for `Order::Kind::caught_up`, and then sends the real one.
  };

  Cause cause{};
  int status{0};
};

/// Neither side ever waits for the other, which may be dead or frozen.
template <class Message>
void send(const Descriptor& link, const Message& message) noexcept {
  ::send(link.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/// Blocks for a message. False if the other side has gone.
template <class Message>
[[nodiscard]] bool receive(const Descriptor& link, Message& message) noexcept {
  ssize_t size = 0;
  do {
    size = ::recv(link.get(), &message, sizeof message, 0);
    // A peer that ends with messages unread is reported ahead of those that it sent.
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  return size == sizeof message;
}

struct Job {
  std::vector<std::string> command;
  Clock::duration grace;  ///< From SIGTERM to SIGKILL.
  sigset_t signal_mask;   ///< The one that the tool was started with.
};

/// The body of the keeper. It must be the only thread of its process.
[[nodiscard]] Ending keep(const Job& job, const Descriptor& link);

}  // namespace redislock::cli
