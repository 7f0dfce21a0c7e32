#pragma once

#include <string>

#include "support/basics.hpp"

namespace redislock::net {

/// The one line of a file, without a UTF-8 byte order mark or line ends. A file that cannot be read, or
/// leaves doubt as to the password, is `Errc::invalid_argument`. Messages never quote the contents.
[[nodiscard]] Result<std::string> read_password_file(const std::string& path);

}  // namespace redislock::net
