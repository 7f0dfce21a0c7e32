#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "net/byte_queue.hpp"
#include "net/reply.hpp"
#include "support/basics.hpp"

namespace redislock::net {

/// Limits on one reply. Memory is taken for what has arrived, never for what is announced.
inline constexpr std::size_t max_reply_bytes = std::size_t{128} << 20;
inline constexpr std::size_t max_reply_values = std::size_t{1} << 20;
inline constexpr std::size_t max_reply_depth = 8;
inline constexpr std::size_t max_reply_line = std::size_t{64} << 10;

/// Adds a command to `output`, in place: hiredis would allocate for each one.
void encode_command(std::span<const std::string_view> words, ByteQueue& output);

/// Turns a stream of RESP2 into replies, wherever it is cut.
class ReplyParser {
 public:
  ReplyParser();
  ~ReplyParser();

  /// Adds the replies that `bytes` complete. Fails with `Errc::protocol_error`, after adding those that came
  /// ahead of the fault, and is then of no further use.
  [[nodiscard]] Result<Done> feed(std::string_view bytes, std::vector<Reply>& replies);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace redislock::net
