#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "lease/engine.hpp"
#include "unit/model_redis.hpp"

namespace redislock::simulation {

/// The true time, the events to come, and chance. The seed decides all but the text of the tokens.
class World {
 public:
  World(std::uint64_t seed, bool traced) : random_{seed}, traced_{traced} {}

  [[nodiscard]] const nanoseconds& now() const { return now_; }
  void after(nanoseconds delay, Function<void()> event) { events_.emplace(now_ + delay, std::move(event)); }

  /// Runs the next event, unless there is none before `limit`.
  bool step(nanoseconds limit) {
    if (events_.empty() || events_.begin()->first > limit) return false;
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    return true;
  }

  // The standard distributions differ between libraries, and so would the story of a seed.
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  nanoseconds up_to(nanoseconds most) { return nanoseconds{random_() % (most.count() + 1)}; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// Anything from a moment to longer than any lease.
  nanoseconds a_while() { return up_to(one_of<nanoseconds>({2ms, 40ms, 40ms, 500ms, 4s})); }

  /// Whether the next message meets with a mishap.
  bool mishap() { return chance(mishap_percent); }
  nanoseconds latency() { return 20us + (mishap() ? a_while() : up_to(400us)); }

  template <class... Arguments>
  void note(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
    if (traced_) trace.push_back(fmt::format("{:.3f} ", now_ / 1.0ms) + fmt::format(format, arguments...));
  }

  unsigned mishap_percent{0};
  std::vector<std::string> trace;

 private:
  std::mt19937_64 random_;
  const bool traced_;
  nanoseconds now_{1000s};
  std::multimap<nanoseconds, Function<void()>> events_;
};

/// A process: the real lease logic, on a clock of its own and an unreliable link to the model. The link keeps
/// no order, not even for `Traffic::ordered`, which fairness needs and exclusion must not.
class Process final : private lease::Host, private route::Transport {
 public:
  Process(World& world, ModelRedis& redis, std::size_t number)
      : number{number}, world_{world}, redis_{redis} {
    world_.note("client {} starts, with a clock rate of {}", number, rate_);
  }

  /// Runs `action` in this process, and so not during a pause.
  void after(nanoseconds delay, Function<void()> action) {
    world_.after(delay, [this, action = std::move(action)]() mutable {
      world_.now() < paused_until_ ? after(paused_until_ - world_.now(), std::move(action)) : action();
    });
  }

  [[nodiscard]] nanoseconds true_span(nanoseconds local) const {
    return std::chrono::ceil<nanoseconds>(local / rate_);
  }

  /// Carries a message from Redis, which may arrive late, twice or never.
  void publish(const std::string& message) {
    const int copies = subscriptions_ == 0 || cut_off() ? 0 : world_.mishap() ? world_.one_of({0, 2}) : 1;
    world_.note("redis tells client {} of a grant, in {} copies: {}", number, copies, message);
    for (int copy = 0; copy < copies; ++copy) {
      after(world_.latency(), [this, message] {
        world_.note("client {} hears {}", number, message);
        engine->heard(engine->grant_channel({}), message);
      });
    }
  }

  void pause(nanoseconds span) {
    world_.note("client {} pauses for {} ms", number, span / 1ms);
    paused_until_ = std::max(paused_until_, world_.now() + span);
  }

  void disconnect(nanoseconds span) {
    world_.note("client {} is cut off for {} ms", number, span / 1ms);
    cut_off_until_ = std::max(cut_off_until_, world_.now() + span);
    after(span, [this] { engine->reconnected(); });
  }

  /// Redis hears nothing more but what is on its way. The engine winds down unheard, to free its memory.
  void crash() {
    world_.note("client {} crashes", number);
    crashed_ = true;
    engine->drain(0s);
    engine->stop();
  }

  [[nodiscard]] bool crashed() const { return crashed_; }
  /// Whether it is alive, and has had a moment to catch up since its last pause.
  [[nodiscard]] bool running() const { return !crashed_ && world_.now() > paused_until_ + 10us; }
  [[nodiscard]] bool awaits_replies() const { return unanswered_ > 0; }

 private:
  using RequestPtr = std::shared_ptr<net::Request>;

  TimePoint now() const noexcept override {
    return TimePoint{std::chrono::floor<nanoseconds>(world_.now() * rate_) + epoch_};
  }

  void wake_at(TimePoint time) override {
    if (time >= alarm_) return;
    alarm_ = time;
    after(true_span(std::max(time, now()) - now()) + 1us, [this, time] {
      if (alarm_ != time) return;
      alarm_ = never;
      engine->tick();
    });
  }

  void announce_loss(std::stop_source lost) override {
    after(0s, [lost]() mutable { lost.request_stop(); });
  }

  bool forked() const noexcept override { return false; }
  bool in_handler() const noexcept override { return false; }
  detail::KeepAlive keep_alive() override { return {}; }
  detail::Dispatcher& dispatcher() override { throw std::logic_error{"there are no handlers to run"}; }

  std::string_view tag_for(std::string_view /*key*/) override { return {}; }
  bool counted_replicas() const noexcept override { return replicated_; }
  void unlisten(const std::string& /*channel*/) override { --subscriptions_; }
  void listen(const std::string& channel) override {
    if (subscriptions_++ == 0) after(world_.latency(), [this, channel] { engine->subscribed(channel); });
  }

  void submit(net::Request&& request) override {
    ++unanswered_;
    send(std::make_shared<net::Request>(std::move(request)));
  }

  void send(const RequestPtr& request) {
    const Call call{request->command};
    if (cut_off()) return after(world_.latency(), [this, request] { fail(*request); });
    world_.note("client {} sends {} {} {:.17}", number, call.verb, call.key, call.text);
    if (world_.mishap()) return break_connection(request, call);
    world_.after(world_.latency(), [this, request, call] {
      net::Reply reply = run(call);
      after(world_.latency(), [this, request, reply = std::move(reply)] { answer(*request, reply); });
    });
  }

  /// No reply comes. The copy is dropped, or runs at any time: even after its failure has been reported, or
  /// after the second copy that the router sends.
  void break_connection(const RequestPtr& request, const Call& call) {
    if (world_.chance(70)) world_.after(world_.a_while(), [this, call] { run(call); });
    after(world_.a_while(), [this, request] {
      const bool first_break = !std::exchange(request->in_doubt, true);
      first_break&& world_.chance(50) ? send(request) : fail(*request);
    });
  }

  net::Reply run(const Call& call) {
    world_.note("redis runs {} {} {:.17} of client {}", call.verb, call.key, call.text, number);
    return redis_.run(call);
  }

  void answer(net::Request& request, const net::Reply& reply) {
    const bool lags = request.command.durability == net::Durability::replicas && world_.mishap();
    const net::Acks acks = !replicated_ ? net::Acks::none
                           : lags       ? net::Acks::incomplete
                                        : net::Acks::complete;
    finish(request, {.reply = &reply, .acks = acks, .in_doubt = request.in_doubt});
  }

  void fail(net::Request& request) {
    const Failure failure{Errc::unavailable, "the link is down"};
    finish(request, {.failure = &failure, .in_doubt = request.in_doubt});
  }

  void finish(net::Request& request, const net::Response& response) {
    const Call call{request.command};
    world_.note("client {} gets {} for {} {} {:.17}", number,
                response.reply != nullptr ? "a reply" : "a failure", call.verb, call.key, call.text);
    --unanswered_;
    request.done(response);
  }

  [[nodiscard]] bool cut_off() const { return crashed_ || world_.now() < cut_off_until_; }

  const ClientOptions options_;
  const net::Keyspace keyspace_{""};
  observe::Monitor monitor_{{.enabled = false}, {}};

 public:
  const std::size_t number;
  const std::shared_ptr<lease::Engine> engine = std::make_shared<lease::Engine>(
      lease::Engine::Parts{*this, *this, monitor_, keyspace_, options_, "model"});

 private:
  World& world_;
  ModelRedis& redis_;
  /// `lease::drift` allows for one part in a hundred.
  const double rate_{world_.one_of({0.99, 0.999, 1.0, 1.01})};
  const nanoseconds epoch_{world_.up_to(24h)};
  const bool replicated_{world_.chance(15)};
  /// A client listens from the start, except in a cluster.
  int subscriptions_{world_.chance(70) ? 1 : 0};
  int unanswered_{0};
  TimePoint alarm_{never};
  nanoseconds paused_until_{};
  nanoseconds cut_off_until_{};
  bool crashed_{false};
};

}  // namespace redislock::simulation
