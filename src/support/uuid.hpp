#pragma once

#include <array>
#include <cstddef>
#include <string>

namespace redislock {

inline constexpr std::size_t uuid_length = 36;

/// Version 4 UUIDs from the system's random source, which is asked for many at a time. A forked child must
/// not use its parent's.
class Uuids {
 public:
  void append_to(std::string& text);

  [[nodiscard]] std::string next() {
    std::string text;
    append_to(text);
    return text;
  }

 private:
  std::array<unsigned char, 256> random_{};
  std::size_t used_{random_.size()};
};

}  // namespace redislock
