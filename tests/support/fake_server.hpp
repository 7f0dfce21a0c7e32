#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <redislock/testing.hpp>
#include <string>
#include <thread>

#include "testing/socket.hpp"

namespace redislock::testing {

/// A loopback server that answers each command with whatever bytes a script gives it.
///
///   FakeServer server{[](const Command& command) {
///     return FakeServer::Answer{command[0] == "SET" ? "$99999999999\r\n" : "-ERR unknown command\r\n"};
///   }};
///
/// To garble one reply of a real server, see `Proxy::replace_reply`.
class FakeServer {
 public:
  enum class Then { keep_open, close };

  struct Answer {
    std::string bytes;
    Then then = Then::keep_open;
  };

  /// Gets the command with its name in upper case. Calls never overlap.
  using Script = std::function<Answer(const Command&)>;

  explicit FakeServer(Script script);
  ~FakeServer();

  std::uint16_t port() const { return port_.number(); }
  std::string url() const { return "redis://127.0.0.1:" + std::to_string(port()); }

 private:
  struct Connection {
    detail::Socket socket;
    std::jthread thread;
  };

  void accept_connections();
  void serve(const detail::Socket& socket);
  Answer answer(const Command& command);

  std::mutex script_mutex_;
  Script script_;
  detail::Port port_;
  detail::Socket listener_;
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace redislock::testing
