#include "net/subscriber.hpp"

#include <sys/eventfd.h>

#include <vector>

namespace redislock::net {

Subscriber::Subscriber(Reactor& reactor, Audience& audience, PubSub pub_sub)
    : reactor_{reactor}, audience_{audience}, bell_{::eventfd(0, EFD_CLOEXEC)}, pub_sub_{pub_sub} {}

void Subscriber::start(std::function<void()> hung_up) {
  hung_up_ = std::move(hung_up);
  watch_ = reactor_.add([weak = weak_from_this()] {
    if (const auto self = weak.lock()) static_cast<Subscriber&>(*self).receive();
  });
}

void Subscriber::stop() {
  attach(nullptr);
  reactor_.remove(watch_);
}

void Subscriber::attach(ConnectionPtr connection) {
  const std::scoped_lock lock{mutex_};
  connection_ = std::move(connection);
  ask_for_all();
  Cork::note(*this);
}

void Subscriber::listen(const std::string& channel) {
  const std::scoped_lock lock{mutex_};
  if (channels_.try_emplace(channel, Standing::asked).first->second == Standing::asked) {
    send("SSUBSCRIBE", channel);
  }
}

void Subscriber::unlisten(const std::string& channel) {
  const std::scoped_lock lock{mutex_};
  if (channels_.erase(channel) > 0) send("SUNSUBSCRIBE", channel);
}

void Subscriber::flush() {
  const std::scoped_lock lock{mutex_};
  if (!connection_) return;
  // A failure makes the socket readable, and is dealt with there.
  static_cast<void>(connection_->flush());
  reactor_.watch(watch_, connection_->descriptor(),
                 connection_->has_output() ? Interest::input_or_room : Interest::input);
}

void Subscriber::attend() {
  std::unique_lock lock{mutex_};
  const std::shared_ptr<Connection> connection = connection_;
  if (!connection || !bell_ || std::exchange(attended_, true)) return;
  // A flush may give the socket back to the reactor meanwhile. Then either of the two gets the message.
  reactor_.watch(watch_, connection->descriptor(), Interest::none);
  lock.unlock();
  Cork::doze(connection->descriptor(), bell_.get(), brief_patience);
  lock.lock();
  attended_ = false;
  lock.unlock();
  receive();
}

void Subscriber::receive() {
  std::vector<Reply> replies;
  std::unique_lock lock{mutex_};
  if (!connection_) return;
  const bool alive = static_cast<bool>(connection_->receive(replies, Patience::none));
  for (const Reply& reply : replies) note(reply);
  if (!alive) connection_.reset();
  lock.unlock();

  for (const Reply& reply : replies) announce(reply);
  // Waiters are woken before the socket is watched again, which is a system call that they need not wait for.
  alive ? Cork::defer([self = shared_from_this()] { self->flush(); }) : hung_up_();
}

void Subscriber::note(const Reply& reply) {
  if (pub_sub_ == PubSub::sharded && reply.complains("unknown command")) {
    pub_sub_ = PubSub::classic;
    return ask_for_all();
  }
  const auto channel = channels_.find(reply[1].text);
  if (channel == channels_.end() || !reply[0].text.ends_with("subscribe")) return;
  channel->second = reply[0].text.ends_with("unsubscribe") ? Standing::asked : Standing::confirmed;
  // Unasked, the server drops the channels of a slot that has left it.
  if (channel->second == Standing::asked) Cork::defer([&audience = audience_] { audience.misplaced(); });
}

void Subscriber::announce(const Reply& reply) {
  const std::string& kind = reply[0].text;
  if (kind == "message" || kind == "smessage") {
    audience_.heard(reply[1].text, reply[2].text);
  } else if (kind == "subscribe" || kind == "ssubscribe") {
    audience_.subscribed(reply[1].text);
  } else if (reply.complains("MOVED") || reply.complains("CLUSTERDOWN")) {
    audience_.misplaced();
  } else if (reply.is(Reply::Type::error) && !reply.complains("SSUBSCRIBE`")) {
    audience_.warn("waiters poll, since they cannot subscribe: " + to_failure(reply, "SUBSCRIBE").message);
  }
}

void Subscriber::ask_for_all() {
  for (auto& [channel, standing] : channels_) {
    standing = Standing::asked;
    send("SSUBSCRIBE", channel);
  }
}

void Subscriber::send(std::string_view sharded_verb, std::string_view channel) {
  if (!connection_) return;
  connection_->append({sharded_verb.substr(pub_sub_ == PubSub::sharded ? 0 : 1), channel});
  Cork::note(*this);
}

}  // namespace redislock::net
