#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace redislock::route {

using Slot = std::uint16_t;
inline constexpr std::size_t slot_count = 16384;

/// The cluster slot of `key`, by its hash tag if it has one.
[[nodiscard]] Slot slot_of(std::string_view key) noexcept;

/// `{N}`, for the smallest decimal N that hashes to `slot`. The text lasts as long as the process.
[[nodiscard]] std::string_view tag_of(Slot slot);

}  // namespace redislock::route
