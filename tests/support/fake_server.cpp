#include "support/fake_server.hpp"

#include <sys/socket.h>

#include "testing/resp.hpp"

namespace redislock::testing {

using detail::Frame;
using detail::Socket;

FakeServer::FakeServer(Script script)
    : script_{std::move(script)}, listener_{Socket::listen(port())}, acceptor_{[this] {
        accept_connections();
      }} {}

// A shutdown wakes the thread that is blocked on the socket.
FakeServer::~FakeServer() {
  ::shutdown(listener_.fd(), SHUT_RDWR);
  acceptor_.join();
  for (const Connection& connection : connections_) ::shutdown(connection.socket.fd(), SHUT_RDWR);
}

void FakeServer::accept_connections() {
  while (Socket socket = listener_.accept()) {
    Connection& connection = connections_.emplace_back();
    connection.socket = std::move(socket);
    connection.thread = std::jthread{[this, &connection] {
      serve(connection.socket);
      ::shutdown(connection.socket.fd(), SHUT_RDWR);
    }};
  }
}

void FakeServer::serve(const Socket& socket) {
  for (std::string input;;) {
    Frame frame = detail::parse_frame(input);
    if (frame.status == Frame::Status::malformed) return;
    if (frame.status == Frame::Status::incomplete) {
      if (socket.read(input) != Socket::Read::data) return;
      continue;
    }
    input.erase(0, frame.size);
    const Answer reply = answer(detail::to_command(std::move(frame.value)));
    if (!socket.write(reply.bytes) || reply.then == Then::close) return;
  }
}

FakeServer::Answer FakeServer::answer(const Command& command) {
  const std::scoped_lock lock{script_mutex_};
  return script_(command);
}

}  // namespace redislock::testing
