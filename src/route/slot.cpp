#include "route/slot.hpp"

#include <array>
#include <charconv>

namespace redislock::route {
namespace {

// CRC-16/XMODEM, a byte at a time.
constexpr std::array<std::uint16_t, 256> crc_table = [] {
  std::array<std::uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
    table[byte] = static_cast<std::uint16_t>(crc);
  }
  return table;
}();

std::string_view hashed_part(std::string_view key) noexcept {
  const std::size_t open = key.find('{');
  if (open == std::string_view::npos) return key;
  const std::size_t close = key.find('}', open);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

/// The longest is {109757}.
struct Tag {
  std::array<char, 8> text{};
  std::uint8_t size{0};

  [[nodiscard]] std::string_view view() const noexcept { return {text.data(), size}; }
};

Tag make_tag(unsigned number) noexcept {
  Tag tag{{'{'}};
  char* const end = std::to_chars(&tag.text[1], &tag.text.back(), number).ptr;
  *end = '}';
  tag.size = static_cast<std::uint8_t>(end + 1 - tag.text.data());
  return tag;
}

std::array<Tag, slot_count> find_tags() noexcept {
  std::array<Tag, slot_count> tags{};
  std::size_t found = 0;
  for (unsigned number = 0; found < slot_count; ++number) {
    const Tag candidate = make_tag(number);
    Tag& tag = tags[slot_of(candidate.view())];
    if (tag.size != 0) continue;
    tag = candidate;
    ++found;
  }
  return tags;
}

}  // namespace

Slot slot_of(std::string_view key) noexcept {
  unsigned crc = 0;
  for (const char c : hashed_part(key)) {
    crc = (crc << 8U) ^ crc_table[((crc >> 8U) ^ static_cast<unsigned char>(c)) & 0xFFU];
  }
  return static_cast<Slot>(crc % slot_count);
}

std::string_view tag_of(Slot slot) {
  // It has no destructor, so a static guard can still release its lock at exit.
  static const std::array<Tag, slot_count> tags = find_tags();
  return tags.at(slot).view();
}

}  // namespace redislock::route
