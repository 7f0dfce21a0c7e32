#pragma once

#include <chrono>
#include <initializer_list>
#include <memory>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "net/reply.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// Whether a read may sleep in the kernel when nothing has arrived.
enum class Patience {
  none,
  brief,  ///< For `brief_patience` at most. A reply then costs one system call, where `poll` makes it two.
};
inline constexpr std::chrono::milliseconds brief_patience{10};

/// Commands out and replies in, over one socket, with or without TLS. One thread at a time may use it.
/// After any failure it is of no further use. Messages give the cause; the caller adds the server.
class Connection {
 public:
  /// Adds a command to the output. No I/O.
  void append(std::span<const std::string_view> words);
  void append(std::initializer_list<std::string_view> words) { append({words.begin(), words.size()}); }

  /// Writes as much of the output as the socket takes, without blocking.
  [[nodiscard]] Result<Done> flush();
  [[nodiscard]] bool has_output() const noexcept;

  /// Reads from the socket once, and adds the replies that this completes to `replies`. Returns how many
  /// bytes came. Nothing is left in a buffer that polling the descriptor would miss. Replies that came
  /// ahead of a failure are still added.
  [[nodiscard]] Result<std::size_t> receive(std::vector<Reply>& replies, Patience patience);

  /// Flushes, and blocks for the next reply. An error reply is a value here, not a failure.
  [[nodiscard]] Result<Reply> await_reply(TimePoint deadline, const std::stop_token& stop);

  /// `append`, then `await_reply`.
  [[nodiscard]] Result<Reply> call(std::initializer_list<std::string_view> words, TimePoint deadline,
                                   const std::stop_token& stop);

  [[nodiscard]] int descriptor() const noexcept;
};
using ConnectionPtr = std::unique_ptr<Connection>;

}  // namespace redislock::net
