// Just enough RESP2 for the test rig. Unlike hiredis's reader it tells a proxy where a frame ends.
#pragma once

#include <cstddef>
#include <redislock/testing.hpp>
#include <string>
#include <string_view>

namespace redislock::testing::detail {

struct Frame {
  enum class Status { complete, incomplete, malformed };

  Status status = Status::incomplete;
  Reply value;
  std::size_t size = 0;
};

/// Reads the frame at the start of `bytes`.
Frame parse_frame(std::string_view bytes);

std::string encode_command(const Command& command);

/// The command in a request frame, with its name in upper case.
Command to_command(Reply request);

}  // namespace redislock::testing::detail
