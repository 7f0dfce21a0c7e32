#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "net/request.hpp"

namespace redislock::route {

/// All that the lease logic knows of the network. Its calls need an active `Cork`, do not block, and never
/// call back before they return, so they may be made under a mutex.
class Transport {
 public:
  /// Calls `request.done` exactly once, in bounded time, with no mutex held,
  /// except any that `Listener::answer_together` takes.
  virtual void submit(net::Request&& request) = 0;

  /// The hash tag of the slot of `key`, or nothing outside a cluster. Known once any reply has come.
  [[nodiscard]] virtual std::string_view tag_for(std::string_view key) = 0;

  /// Whether any server has ever been known to have a replica.
  [[nodiscard]] virtual bool counted_replicas() const noexcept = 0;

  /// Subscriptions are counted, and are kept up across reconnects and moves as far as possible.
  virtual void listen(const std::string& channel) = 0;
  virtual void unlisten(const std::string& channel) = 0;

  /// Waits a moment for a message from the server of `key`, and passes it to the listener on this thread. It
  /// is for `Cork::before_sleep`, and unlike the other calls it needs every mutex to be free.
  virtual void await_message(std::string_view /*key*/) {}

 protected:
  ~Transport() = default;
};

/// What the network says unasked. Calls come from any thread, with no mutex held.
class Listener {
 public:
  /// Runs `answer`, which completes many requests and may submit more.
  virtual void answer_together(const std::function<void()>& answer) = 0;

  virtual void heard(std::string_view channel, std::string_view message) = 0;

  /// Messages from before now may have been missed.
  virtual void subscribed(std::string_view channel) = 0;

  /// A server is back, or keys have a new one. What was stored there may be gone.
  virtual void reconnected() = 0;

 protected:
  ~Listener() = default;
};

}  // namespace redislock::route
