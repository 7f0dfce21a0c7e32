#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "net/connection.hpp"
#include "net/reactor.hpp"
#include "support/cork.hpp"

namespace redislock::net {

enum class PubSub { classic, sharded };

/// One server's subscriptions. It keeps them across the connections that it is given. Any thread may use it,
/// under a `Cork`.
class Subscriber final : public Outlet {
 public:
  /// Called with no mutex held.
  class Audience {
   public:
    virtual void heard(std::string_view channel, std::string_view message) = 0;
    virtual void subscribed(std::string_view channel) = 0;
    /// A channel belongs to another server now.
    virtual void misplaced() = 0;
    virtual void warn(std::string_view message) = 0;

   protected:
    ~Audience() = default;
  };

  /// Sharded channels give way to classic ones on a server that lacks them.
  Subscriber(Reactor& reactor, Audience& audience, PubSub pub_sub);

  /// `hung_up` is called when a connection has failed, with no mutex held.
  void start(std::function<void()> hung_up);
  void stop();

  /// Replaces the connection; null only closes it.
  void attach(ConnectionPtr connection);

  /// Asks again if the server has not confirmed the channel.
  void listen(const std::string& channel);
  void unlisten(const std::string& channel);

  /// Reads the next message in the reactor's place, if it comes soon. For `Cork::before_sleep`.
  void attend();

  void flush() override;

 private:
  enum class Standing { asked, confirmed };

  void receive();
  void note(const Reply& reply);
  void announce(const Reply& reply);
  void ask_for_all();
  void send(std::string_view sharded_verb, std::string_view channel);

  Reactor& reactor_;
  Audience& audience_;
  Reactor::Id watch_{};
  std::function<void()> hung_up_;
  const Descriptor bell_;

  std::mutex mutex_;
  PubSub pub_sub_;
  std::shared_ptr<Connection> connection_;
  bool attended_{false};
  std::map<std::string, Standing, std::less<>> channels_;
};

}  // namespace redislock::net
