// One connection through a Proxy. Only the proxy's thread touches what is declared here.
#pragma once

#include <poll.h>

#include <array>
#include <deque>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "support/proxy.hpp"
#include "testing/socket.hpp"

namespace redislock::testing::detail {

struct ArmedTrap {
  Fault fault;
  CommandMatcher matcher;
  /// Sent in place of a dropped reply, and then the connection is not cut.
  std::optional<std::string> replacement;
  std::shared_ptr<std::atomic<bool>> sprung;
};

/// What the proxy does to one direction of all its connections.
struct FlowPolicy {
  enum class Mode { pass, drop, hold };

  Mode mode = Mode::pass;
  std::chrono::microseconds delay{0};
};

struct ProxyPolicy {
  FlowPolicy to_server;
  FlowPolicy to_client;
  bool drops_messages = false;
  bool records = true;
  std::list<ArmedTrap> traps;
  std::vector<Command> commands;
};

/// The bytes on their way in one direction of one connection.
class Flow {
 public:
  explicit Flow(const FlowPolicy& policy) : policy_{policy} {}

  void push(std::string_view bytes);
  /// Queues the hang-up behind what was pushed. Later pushes are ignored.
  void end();
  /// Keeps back all that is pushed from now on.
  void hold_from_here() { holding_ = true; }
  void release();

  /// Writes what is due, as far as that does not block.
  void flush(const Socket& destination);

  bool ended() const { return ended_; }
  bool lost_bytes() const { return lost_bytes_; }
  bool blocked() const { return !writable_.empty(); }
  Clock::time_point next_due() const;

 private:
  struct Chunk {
    std::string bytes;  ///< Empty for the hang-up.
    Clock::time_point due;
    bool held;
  };

  void enqueue(std::string_view bytes);

  const FlowPolicy& policy_;
  std::deque<Chunk> queue_;
  std::string writable_;
  bool holding_ = false;
  bool lost_bytes_ = false;
  bool ended_ = false;
};

class Link {
 public:
  Link(Socket client, Socket server, ProxyPolicy& policy);

  /// What to wait for on the client's socket and on the server's.
  std::array<pollfd, 2> interests() const;
  Clock::time_point next_due() const;

  void read_client();
  void read_server();
  void flush();
  /// Does this connection's part of `Proxy::pass`.
  void pass(Direction direction);

  bool client_is_connected() const { return !client_hung_up_; }
  bool done() const;

 private:
  /// Bytes that are not yet a whole frame. Once the stream proves not to be RESP, it is not parsed any more.
  struct Input {
    std::string bytes;
    bool opaque = false;
  };

  void split_frames(Input& input, Flow& flow, void (Link::*on_frame)(Reply, std::string_view));
  void on_request(Reply request, std::string_view bytes);
  void on_reply(Reply reply, std::string_view bytes);
  std::optional<ArmedTrap> take_trap(const Command& command);

  ProxyPolicy& policy_;
  Socket client_;
  Socket server_;
  Input from_client_;
  Input from_server_;
  Flow to_server_;
  Flow to_client_;
  /// One entry for each reply that the server owes.
  std::deque<std::optional<ArmedTrap>> awaited_;
  bool client_hung_up_ = false;
  bool server_hung_up_ = false;
  bool subscribed_ = false;
  bool cut_ = false;
};

}  // namespace redislock::testing::detail
