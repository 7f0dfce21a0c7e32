// A loopback proxy that delays every reply. The tests' proxy parses all traffic and polls every socket on
// each turn, which would tax whoever has the most connections. This one only moves bytes.
#pragma once

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>

#include "testing/socket.hpp"

namespace redislock::bench {

class DelayLine {
 public:
  DelayLine(std::uint16_t server_port, std::chrono::microseconds delay)
      : server_port_{server_port}, delay_{delay} {
    watch(listener_);
    watch(timer_);
    thread_ = std::jthread{[this](const std::stop_token& stop) {
      while (!stop.stop_requested()) turn();
    }};
  }

  [[nodiscard]] std::uint16_t port() const { return port_.number(); }

 private:
  using Socket = testing::detail::Socket;
  using Clock = std::chrono::steady_clock;

  struct Flow {
    std::shared_ptr<const Socket> from;
    std::shared_ptr<const Socket> to;
    std::chrono::microseconds delay;
  };

  struct Parcel {
    Clock::time_point due;
    std::shared_ptr<const Socket> to;
    std::string bytes;
  };

  void watch(const Socket& socket, int action = EPOLL_CTL_ADD) const {
    epoll_event event{.events = EPOLLIN, .data = {.fd = socket.fd()}};
    ::epoll_ctl(epoll_.fd(), action, socket.fd(), &event);
  }

  void turn() {
    std::array<epoll_event, 256> events;
    const int ready = ::epoll_wait(epoll_.fd(), events.data(), events.size(), 50);
    for (int index = 0; index < ready; ++index) {
      const int fd = events[index].data.fd;
      if (fd == listener_.fd()) accept();
      if (const auto flow = flows_.find(fd); flow != flows_.end()) forward(flow->second);
      deliver();
    }
    arm_timer();
  }

  void accept() {
    const auto client = std::make_shared<const Socket>(listener_.accept());
    const auto server = std::make_shared<const Socket>(Socket::connect(server_port_));
    if (!*client || !*server) return;
    flows_[client->fd()] = {client, server, {}};
    flows_[server->fd()] = {server, client, delay_};
    watch(*client);
    watch(*server);
  }

  void forward(const Flow& flow) {
    std::string bytes;
    if (flow.from->read(bytes, Clock::time_point::min()) == Socket::Read::closed) {
      for (const auto& end : {flow.from, flow.to}) {
        watch(*end, EPOLL_CTL_DEL);
        flows_.erase(end->fd());
      }
    } else if (flow.delay.count() == 0) {
      flow.to->write(bytes);
    } else {
      parcels_.push_back({Clock::now() + flow.delay, flow.to, std::move(bytes)});
    }
  }

  void deliver() {
    for (; !parcels_.empty() && parcels_.front().due <= Clock::now(); parcels_.pop_front()) {
      parcels_.front().to->write(parcels_.front().bytes);
    }
  }

  /// Setting the timer also clears its expiry, so it is never read.
  void arm_timer() {
    const Clock::time_point due = parcels_.empty() ? Clock::time_point{} : parcels_.front().due;
    if (std::exchange(armed_, due) == due) return;
    const auto time = std::chrono::nanoseconds{due.time_since_epoch()}.count();
    const itimerspec setting{.it_value = {time / std::nano::den, time % std::nano::den}};
    ::timerfd_settime(timer_.fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  const std::uint16_t server_port_;
  const std::chrono::microseconds delay_;
  const testing::detail::Port port_;
  const Socket listener_ = Socket::listen(port_.number());
  const Socket epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  const Socket timer_{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
  std::unordered_map<int, Flow> flows_;
  std::deque<Parcel> parcels_;  // in order of their time, as all have one delay
  Clock::time_point armed_;
  std::jthread thread_;
};

}  // namespace redislock::bench
