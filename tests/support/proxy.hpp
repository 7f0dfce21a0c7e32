// A loopback TCP proxy that injects network faults between a client and a server.
//
//   Server server;
//   Proxy proxy{server};
//   Client client{proxy.url()};
//   const Trap trap = proxy.once(Fault::drop_reply, is_command("SET"));
//   ...
//   EXPECT_TRUE(trap.wait());
//
// It only does what TCP can do: bytes on a connection are never reordered, and none follow a gap, unless
// pub/sub messages are dropped. It also carries TLS, but then sees no commands. Every member is thread-safe
// and has taken effect when it returns.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <redislock/testing.hpp>
#include <string>
#include <vector>

#include "support/eventually.hpp"

namespace redislock::testing {

/// Chooses requests. The name of the command is in upper case. It runs on the proxy's thread, so it must not
/// call the proxy.
using CommandMatcher = std::function<bool(const Command&)>;

/// Matches the command of this name. "EVAL" matches EVALSHA too.
CommandMatcher is_command(std::string name);
/// Matches a command with this text in any argument.
CommandMatcher mentions(std::string text);

enum class Direction { to_server, to_client, both };

enum class Fault {
  drop_request,  ///< The server never sees the request, and the connection is cut.
  drop_reply,    ///< The server runs the request, and the connection is cut in place of the reply.
  hold_request,  ///< The request and those behind it wait for `pass()`, even if the client hangs up.
  hold_reply,    ///< The server runs the request. Its reply and those behind it wait for `pass()`.
};

/// Tells whether a one-time fault has struck.
class Trap {
 public:
  bool sprung() const { return *sprung_; }
  [[nodiscard]] bool wait(std::chrono::nanoseconds timeout = default_timeout) const {
    return eventually([this] { return sprung(); }, timeout);
  }

 private:
  friend class Proxy;
  std::shared_ptr<std::atomic<bool>> sprung_ = std::make_shared<std::atomic<bool>>(false);
};

class Proxy {
 public:
  explicit Proxy(const Server& server);
  /// Forwards to a port on 127.0.0.1.
  explicit Proxy(std::uint16_t target_port);
  ~Proxy();

  std::uint16_t port() const;
  /// With the server's password and TLS files, if the proxy was made from a Server.
  const std::string& url() const { return url_; }

  /// Discards traffic, hang-ups included, on present and future connections.
  void drop(Direction direction = Direction::both);
  /// Keeps traffic back on present and future connections.
  void hold(Direction direction = Direction::both);
  /// Ends `drop` and `hold`, delivers all that is held, by a trap too, and cuts connections that lost bytes.
  void pass(Direction direction = Direction::both);
  /// Delays traffic from now on by this much each way; zero ends it.
  void delay(std::chrono::microseconds time, Direction direction = Direction::both);

  /// Discards pub/sub messages and nothing else.
  void drop_messages();
  void pass_messages();

  /// Closes the present connections, with whatever is held on them.
  void cut();
  /// Refuses new connections. The present ones stay.
  void refuse();
  void accept();
  /// Sends new connections to another port. The present ones stay.
  void retarget(std::uint16_t target_port);

  /// Applies a fault to the next request that matches. A fault on a reply passes over NOSCRIPT and waits for
  /// the next match, since that request has done nothing.
  Trap once(Fault fault, CommandMatcher matcher);
  /// The same, but the client gets these bytes in place of the reply.
  Trap replace_reply(CommandMatcher matcher, std::string bytes);

  /// The requests that clients have sent since the start or `forget_commands()`, delivered or not.
  std::vector<Command> commands() const;
  std::size_t count(const CommandMatcher& matcher) const;
  void forget_commands();
  /// Stops recording, for runs too long to keep.
  void stop_recording();

  /// Connections that a client has open now.
  std::size_t open_connections() const;
  /// Connections accepted since the start.
  std::size_t total_connections() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
  std::string url_;
};

}  // namespace redislock::testing
