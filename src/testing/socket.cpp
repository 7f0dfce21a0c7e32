#include "testing/socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>
#include <system_error>

namespace redislock::testing::detail {
namespace {

Socket open_socket(int family, int type) {
  Socket socket{::socket(family, type | SOCK_CLOEXEC, 0)};
  if (!socket) throw std::system_error{errno, std::generic_category(), "socket"};
  return socket;
}

void enable(const Socket& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.fd(), level, option, &on, sizeof on);
}

sockaddr_in loopback(std::uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

Socket bound_socket(int type, std::uint16_t port) {
  Socket socket = open_socket(AF_INET, type);
  if (type == SOCK_STREAM) enable(socket, SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address = loopback(port);
  if (::bind(socket.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return socket;
}

template <class Address>
Socket connected_socket(int family, const Address& address) {
  Socket socket = open_socket(family, SOCK_STREAM);
  if (family == AF_INET) enable(socket, IPPROTO_TCP, TCP_NODELAY);
  if (::connect(socket.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return socket;
}

}  // namespace

Socket::~Socket() {
  if (fd_ >= 0) ::close(fd_);
}

Socket Socket::connect(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) throw std::runtime_error{"socket path is too long: " + path};
  path.copy(address.sun_path, path.size());
  return connected_socket(AF_UNIX, address);
}

Socket Socket::connect(std::uint16_t port) { return connected_socket(AF_INET, loopback(port)); }

Socket Socket::listen(std::uint16_t port) {
  Socket socket = bound_socket(SOCK_STREAM, port);
  if (!socket || ::listen(socket.fd(), SOMAXCONN) != 0) {
    throw std::runtime_error{"cannot listen on port " + std::to_string(port)};
  }
  return socket;
}

std::pair<Socket, Socket> Socket::pair() {
  std::array<int, 2> fds{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    throw std::system_error{errno, std::generic_category(), "socketpair"};
  }
  return {Socket{fds[0]}, Socket{fds[1]}};
}

Socket Socket::accept() const {
  Socket socket{::accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC)};
  if (socket) enable(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

bool Socket::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

Socket::Read Socket::read(std::string& buffer, Clock::time_point deadline) const {
  using std::chrono::milliseconds;
  std::array<char, 64 * 1024> chunk;
  for (;;) {
    const ssize_t size = ::recv(fd_, chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (size > 0) {
      buffer.append(chunk.data(), static_cast<std::size_t>(size));
      return Read::data;
    }
    if (size == 0 || (errno != EAGAIN && errno != EINTR)) return Read::closed;

    const auto now = Clock::now();
    if (now >= deadline) return Read::timed_out;
    const auto wait = std::min(std::chrono::ceil<milliseconds>(deadline - now), milliseconds{60'000});
    pollfd readable{fd_, POLLIN, 0};
    ::poll(&readable, 1, static_cast<int>(wait.count()));
  }
}

// The UDP port of the same number is the reservation: the kernel gives it to one process, and takes it back
// when that process dies. Both ranges lie below the ports that the kernel picks for outgoing connections.
Port::Port() {
  constexpr int bus_offset = 10000;
  std::random_device random;
  std::uniform_int_distribution<std::uint16_t> candidates{12000, 21999};
  for (int attempt = 0; attempt < 1000; ++attempt) {
    number_ = candidates(random);
    reservation_ = bound_socket(SOCK_DGRAM, number_);
    const auto bus = static_cast<std::uint16_t>(number_ + bus_offset);
    if (reservation_ && bound_socket(SOCK_STREAM, number_) && bound_socket(SOCK_STREAM, bus)) return;
  }
  throw std::runtime_error{"no free port on 127.0.0.1"};
}

}  // namespace redislock::testing::detail
