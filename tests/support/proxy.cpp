#include "support/proxy.hpp"

#include <algorithm>
#include <future>
#include <mutex>
#include <thread>

#include "support/proxy_link.hpp"

namespace redislock::testing {

using detail::Clock;
using detail::FlowPolicy;
using detail::Link;
using detail::Socket;

CommandMatcher is_command(std::string name) {
  return [name = std::move(name)](const Command& command) {
    return command.front() == name || (name == "EVAL" && command.front() == "EVALSHA");
  };
}

CommandMatcher mentions(std::string text) {
  return [text = std::move(text)](const Command& command) {
    return std::any_of(command.begin(), command.end(),
                       [&](const std::string& word) { return word.find(text) != std::string::npos; });
  };
}

/// The proxy's thread. It owns the public members; other threads reach them through `call`.
class Proxy::Loop {
 public:
  explicit Loop(std::uint16_t target) : target_port{target}, thread_{[this] { run(); }} {}

  ~Loop() {
    call([this] { stopping_ = true; });
  }

  /// Runs `action` on the proxy's thread, and waits until it and the writes that it allows are done.
  void call(std::function<void()> action) {
    const std::scoped_lock turn{callers_};
    std::future<void> done;
    {
      const std::scoped_lock lock{task_mutex_};
      task_ = std::packaged_task<void()>{[this, action = std::move(action)] {
        action();
        flush();
      }};
      done = task_.get_future();
    }
    wake_.first.write("!");
    done.get();
  }

  void for_each_policy(Direction direction, const std::function<void(FlowPolicy&)>& change) {
    if (direction != Direction::to_client) change(policy.to_server);
    if (direction != Direction::to_server) change(policy.to_client);
  }

  const detail::Port port;
  std::uint16_t target_port;
  Socket listener = Socket::listen(port.number());
  detail::ProxyPolicy policy;
  std::list<Link> links;
  std::size_t accepted = 0;

 private:
  void run() {
    while (!stopping_) {
      const std::vector<pollfd> events = wait();
      auto event = events.begin() + 2;
      for (Link& link : links) {
        if (event++->revents != 0) link.read_client();
        if (event++->revents != 0) link.read_server();
      }
      flush();
      if (events[1].revents != 0) accept_link();
      if (events[0].revents != 0) run_task();
    }
  }

  std::vector<pollfd> wait() const {
    std::vector<pollfd> events{{wake_.second.fd(), POLLIN, 0}, {listener.fd(), POLLIN, 0}};
    auto due = Clock::now() + std::chrono::hours{1};
    for (const Link& link : links) {
      for (const pollfd& interest : link.interests()) events.push_back(interest);
      due = std::min(due, link.next_due());
    }
    // ppoll, because delays can be shorter than poll's millisecond.
    const std::chrono::nanoseconds left = std::max(due - Clock::now(), Clock::duration::zero());
    const timespec timeout{left.count() / std::nano::den, left.count() % std::nano::den};
    ::ppoll(events.data(), events.size(), &timeout, nullptr);
    return events;
  }

  void flush() {
    for (Link& link : links) link.flush();
    links.remove_if([](const Link& link) { return link.done(); });
  }

  void accept_link() {
    Socket client = listener.accept();
    if (!client) return;
    ++accepted;
    if (Socket server = Socket::connect(target_port)) {
      links.emplace_back(std::move(client), std::move(server), policy);
    }
  }

  void run_task() {
    std::string signal;
    wake_.second.read(signal);
    const std::scoped_lock lock{task_mutex_};
    task_();
  }

  const std::pair<Socket, Socket> wake_ = Socket::pair();
  std::mutex callers_;
  std::mutex task_mutex_;
  std::packaged_task<void()> task_;
  bool stopping_ = false;
  std::jthread thread_;
};

Proxy::Proxy(const Server& server)
    : loop_{std::make_unique<Loop>(server.port())}, url_{server.url_via(port())} {}

Proxy::Proxy(std::uint16_t target_port)
    : loop_{std::make_unique<Loop>(target_port)}, url_{"redis://127.0.0.1:" + std::to_string(port())} {}

Proxy::~Proxy() = default;

std::uint16_t Proxy::port() const { return loop_->port.number(); }

void Proxy::drop(Direction direction) {
  loop_->call(
      [&] { loop_->for_each_policy(direction, [](auto& flow) { flow.mode = FlowPolicy::Mode::drop; }); });
}

void Proxy::hold(Direction direction) {
  loop_->call(
      [&] { loop_->for_each_policy(direction, [](auto& flow) { flow.mode = FlowPolicy::Mode::hold; }); });
}

void Proxy::pass(Direction direction) {
  loop_->call([&] {
    loop_->for_each_policy(direction, [](auto& flow) { flow.mode = FlowPolicy::Mode::pass; });
    for (Link& link : loop_->links) link.pass(direction);
  });
}

void Proxy::delay(std::chrono::microseconds time, Direction direction) {
  loop_->call([&] { loop_->for_each_policy(direction, [&](auto& flow) { flow.delay = time; }); });
}

void Proxy::drop_messages() {
  loop_->call([&] { loop_->policy.drops_messages = true; });
}

void Proxy::pass_messages() {
  loop_->call([&] { loop_->policy.drops_messages = false; });
}

void Proxy::cut() {
  loop_->call([&] { loop_->links.clear(); });
}

void Proxy::refuse() {
  loop_->call([&] { loop_->listener = Socket{}; });
}

void Proxy::accept() {
  loop_->call([&] {
    if (!loop_->listener) loop_->listener = Socket::listen(port());
  });
}

void Proxy::retarget(std::uint16_t target_port) {
  loop_->call([&] { loop_->target_port = target_port; });
}

Trap Proxy::once(Fault fault, CommandMatcher matcher) {
  Trap trap;
  loop_->call([&] {
    loop_->policy.traps.push_back({fault, std::move(matcher), std::nullopt, trap.sprung_});
  });
  return trap;
}

Trap Proxy::replace_reply(CommandMatcher matcher, std::string bytes) {
  Trap trap;
  loop_->call([&] {
    loop_->policy.traps.push_back({Fault::drop_reply, std::move(matcher), std::move(bytes), trap.sprung_});
  });
  return trap;
}

std::vector<Command> Proxy::commands() const {
  std::vector<Command> seen;
  loop_->call([&] { seen = loop_->policy.commands; });
  return seen;
}

std::size_t Proxy::count(const CommandMatcher& matcher) const {
  const std::vector<Command> seen = commands();
  return static_cast<std::size_t>(std::count_if(seen.begin(), seen.end(), matcher));
}

void Proxy::forget_commands() {
  loop_->call([&] { loop_->policy.commands.clear(); });
}

void Proxy::stop_recording() {
  loop_->call([&] { loop_->policy.records = false; });
}

std::size_t Proxy::open_connections() const {
  std::size_t open = 0;
  loop_->call([&] {
    for (const Link& link : loop_->links) open += link.client_is_connected() ? 1 : 0;
  });
  return open;
}

std::size_t Proxy::total_connections() const {
  std::size_t total = 0;
  loop_->call([&] { total = loop_->accepted; });
  return total;
}

}  // namespace redislock::testing
