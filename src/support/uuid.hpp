#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace redislock {

inline constexpr std::string_view uuid_shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
inline constexpr std::size_t uuid_length = uuid_shape.size();

/// In `shape`, x is a hexadecimal digit, and v one that marks a UUID's variant.
[[nodiscard]] bool has_shape(std::string_view text, std::string_view shape) noexcept;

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
