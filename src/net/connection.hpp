#pragma once

#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "net/byte_queue.hpp"
#include "net/reply.hpp"
#include "net/resp.hpp"
#include "net/socket.hpp"
#include "net/tls.hpp"
#include "support/basics.hpp"
#include "support/busy_wait.hpp"

namespace redislock::net {

/// Commands out and replies in, over one socket, with or without TLS. One thread at a time may use it.
/// After any failure it is of no further use. Messages give the cause; the caller adds the server.
class Connection {
 public:
  explicit Connection(Socket socket);

  /// Does the handshake. It must come before any command.
  [[nodiscard]] Result<Done> start_tls(std::unique_ptr<TlsStream> stream, TimePoint deadline,
                                       const std::stop_token& stop);

  /// Adds a command to the output. No I/O.
  void append(std::span<const std::string_view> words);
  void append(std::initializer_list<std::string_view> words) { append({words.begin(), words.size()}); }

  /// Writes as much of the output as the socket takes, without blocking.
  [[nodiscard]] Result<Done> flush();
  [[nodiscard]] bool has_output() const noexcept;

  /// Reads from the socket once, and adds the replies that this completes to `replies`. Returns how many
  /// bytes came. Nothing is left in a buffer that polling the descriptor would miss. Replies that came
  /// ahead of a failure are still added. The exception: replies that `await_reply` read behind its own wait
  /// here for the next call of either.
  [[nodiscard]] Result<std::size_t> receive(std::vector<Reply>& replies, Patience patience);

  /// Flushes, and blocks for the next reply. An error reply is a value here, not a failure. A wait that only
  /// runs out or is stopped leaves the connection as it was, with any reply still to come.
  [[nodiscard]] Result<Reply> await_reply(TimePoint deadline, const std::stop_token& stop);

  /// `append`, then `await_reply`.
  [[nodiscard]] Result<Reply> call(std::initializer_list<std::string_view> words, TimePoint deadline,
                                   const std::stop_token& stop);

  /// Spares the next `receive` its sleep, if replies on this connection come that quickly.
  void look_out() {
    if (busy_wait_.pays()) busy_wait_.until([this] { return socket_.readable(); });
  }

  [[nodiscard]] int descriptor() const noexcept;

 private:
  Result<Done> await_socket(TimePoint deadline, const std::stop_token& stop) const;
  Result<Done> parse(std::string_view bytes, std::vector<Reply>& replies);

  Socket socket_;
  BusyWait busy_wait_{40us, 1.0 / 8};  ///< Enough for a server on the same machine.
  std::unique_ptr<TlsStream> tls_;
  ByteQueue plaintext_;  ///< Commands that wait to be encrypted, so that a batch shares its records.
  ByteQueue wire_;
  ReplyParser parser_;
  std::vector<Reply> early_;  ///< Read by `await_reply` behind the one that it returned.
  std::array<char, std::size_t{32} << 10> input_;
};
using ConnectionPtr = std::unique_ptr<Connection>;

}  // namespace redislock::net
