#include "support/uuid.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <system_error>

namespace redislock {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

}  // namespace

bool has_shape(std::string_view text, std::string_view shape) noexcept {
  return std::ranges::equal(text, shape, [](char byte, char wanted) {
    const std::string_view allowed = wanted == 'x'   ? hex_digits
                                     : wanted == 'v' ? "89ab"
                                                     : std::string_view{&wanted, 1};
    return allowed.find(byte) != allowed.npos;
  });
}

void Uuids::append_to(std::string& text) {
  if (used_ == random_.size()) {
    if (getentropy(random_.data(), random_.size()) != 0) {
      throw std::system_error{errno, std::generic_category(), "getentropy"};
    }
    used_ = 0;
  }
  const std::span bytes = std::span{random_}.subspan(used_, 16);
  used_ += bytes.size();
  bytes[6] = (bytes[6] & 0x0fU) | 0x40U;
  bytes[8] = (bytes[8] & 0x3fU) | 0x80U;

  std::array<char, uuid_length> uuid{};
  char* out = uuid.data();
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) *out++ = '-';
    *out++ = hex_digits[bytes[index] >> 4U];
    *out++ = hex_digits[bytes[index] & 0x0fU];
  }
  text.append(uuid.data(), uuid.size());
}

}  // namespace redislock
