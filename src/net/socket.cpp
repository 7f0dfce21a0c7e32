#include "net/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <system_error>

namespace redislock::net {
namespace {

Failure io_failure(const char* action, int error) {
  return {Errc::unavailable, std::string{"cannot "} + action + ": " + std::generic_category().message(error)};
}

/// The outcome of `send` or `recv`.
Result<std::size_t> transferred(ssize_t count, const char* action) {
  if (count >= 0) return static_cast<std::size_t>(count);
  if (errno == EAGAIN || errno == EINTR) return std::size_t{0};
  return io_failure(action, errno);
}

/// Keepalive finds a dead peer on an idle connection in half a minute, and keeps it in the tables of NATs and
/// load balancers. A connection works without any of these options, so a refusal is ignored.
void tune_tcp(int descriptor) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(descriptor, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

bool make_briefly_blocking(int descriptor) {
  const timeval timeout{.tv_sec = 0, .tv_usec = std::chrono::microseconds{brief_patience}.count()};
  return ::setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
         ::fcntl(descriptor, F_SETFL, 0) == 0;
}

}  // namespace

Descriptor::~Descriptor() {
  if (*this) ::close(number_);
}

Failure wait_ended(const std::stop_token& stop, std::string_view timeout_message) {
  if (stop.stop_requested()) return {Errc::cancelled, "the wait was cancelled"};
  return {Errc::unavailable, std::string{timeout_message}};
}

Socket::Socket(Descriptor descriptor) noexcept : descriptor_{std::move(descriptor)}, opened_by_{::getpid()} {}

Socket::~Socket() {
  // A forked child's copy would keep the connection open after `close`. The child itself must leave it open.
  if (descriptor_ && opened_by_ == ::getpid()) ::shutdown(descriptor(), SHUT_RDWR);
}

Result<Socket> Socket::connect(const SocketAddress& address, TimePoint deadline,
                               const std::stop_token& stop) {
  const int family = address.storage.ss_family;
  Descriptor opened{::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (!opened) return io_failure("open a socket", errno);
  const int descriptor = opened.get();
  Socket socket{std::move(opened)};
  if (family != AF_UNIX) tune_tcp(descriptor);

  if (::connect(descriptor, reinterpret_cast<const sockaddr*>(&address.storage), address.size) != 0) {
    if (errno != EINPROGRESS) return io_failure("connect", errno);
    if (const auto ready = socket.await(Await::room, deadline, stop); !ready) {
      return Failure{ready.failure().code, "cannot connect: " + ready.failure().message};
    }
    int error = 0;
    socklen_t size = sizeof error;
    if (::getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
    if (error != 0) return io_failure("connect", error);
  }
  if (!make_briefly_blocking(descriptor)) return io_failure("set up the socket", errno);
  return socket;
}

Result<std::size_t> Socket::write(std::string_view bytes) const {
  return transferred(::send(descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), "write");
}

Result<std::size_t> Socket::read(std::span<char> buffer, Patience patience) const {
  const ssize_t count =
      ::recv(descriptor(), buffer.data(), buffer.size(), patience == Patience::none ? MSG_DONTWAIT : 0);
  if (count == 0) return Failure{Errc::unavailable, "the server closed the connection"};
  return transferred(count, "read");
}

bool Socket::readable() const noexcept {
  pollfd watched{descriptor(), POLLIN, 0};
  return ::poll(&watched, 1, 0) > 0;
}

Result<Done> Socket::await(Await what, TimePoint deadline, const std::stop_token& stop) const {
  const Descriptor alarm{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!alarm) return io_failure("wait", errno);
  const std::stop_callback ring{stop, [&] { ::eventfd_write(alarm.get(), 1); }};

  const auto events =
      static_cast<short>((what == Await::room ? 0 : POLLIN) | (what == Await::input ? 0 : POLLOUT));
  std::array<pollfd, 2> watched{{{descriptor(), events, 0}, {alarm.get(), POLLIN, 0}}};
  for (TimePoint now = Clock::now(); now < deadline && !stop.stop_requested(); now = Clock::now()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::min<Clock::duration>(deadline - now, 1h));
    const int ready = ::poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (ready < 0 && errno != EINTR) return io_failure("wait", errno);
    if (ready > 0 && watched[0].revents != 0) return Done{};
  }
  return wait_ended(stop, "no answer in time");
}

}  // namespace redislock::net
