#include "net/password_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "net/socket.hpp"
#include "support/text.hpp"

namespace redislock::net {

Result<std::string> read_password_file(const std::string& path) {
  const auto refuse = [&](std::string_view why) {
    return Failure{Errc::invalid_argument, fmt::format("password_file \"{}\" {}", printable(path), why)};
  };
  const auto unreadable = [&] { return refuse("cannot be read: " + std::generic_category().message(errno)); };

  // Opening a pipe must not block.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return unreadable();
  if (!S_ISREG(status.st_mode)) return refuse("is not a regular file, which each new connection can read");
  if (status.st_size > 64 * 1024) return refuse("is larger than 64 KiB");
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  const ssize_t size = ::read(file.get(), contents.data(), contents.size());
  if (size < 0) return unreadable();

  std::string_view text{contents.data(), static_cast<std::size_t>(size)};
  if (text.find('\0') != std::string_view::npos) return refuse("is UTF-16 or binary; save it as UTF-8");
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const std::string_view password = trimmed(text);
  if (password.empty()) return refuse("is empty");
  if (password.find_first_of("\r\n") != std::string_view::npos) {
    return refuse("has more than one line; leave only the password in it");
  }
  const auto is_blank = [&](std::size_t at) {
    return at < text.size() && text[at] != '\r' && text[at] != '\n';
  };
  const auto start = static_cast<std::size_t>(password.data() - text.data());
  if ((start > 0 && is_blank(start - 1)) || is_blank(start + password.size())) {
    return refuse("has white space around the password; remove it, or if it belongs there, use the URL");
  }
  return std::string{password};
}

}  // namespace redislock::net
