#include "lease/channels.hpp"

#include "lease/engine.hpp"

namespace redislock::lease {
namespace {

constexpr auto linger = 1s;

}  // namespace

Channel& Channels::join(const std::string& name, Vigil& listener) {
  const auto [found, fresh] = by_name_.try_emplace(name);
  Channel& channel = found->second;
  if (fresh) {
    channel.channels_ = this;
    channel.name_ = &found->first;
    engine_.transport().listen(name);
  }
  engine_.timers().cancel(channel);
  channel.listeners_.push_back(listener);
  return channel;
}

void Channels::leave(Channel& channel, Vigil& listener) {
  channel.listeners_.erase(listener);
  if (channel.listeners_.empty()) engine_.timers().set(channel, engine_.now() + linger);
}

void Channel::expire() {
  channels_->engine_.transport().unlisten(*name_);
  channels_->by_name_.erase(channels_->by_name_.find(*name_));
}

}  // namespace redislock::lease
