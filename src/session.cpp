#include "session.hpp"

#include "background_shutdown.hpp"
#include "lease/engine.hpp"
#include "lease/errand.hpp"
#include "lease/lock.hpp"
#include "loss_notifier.hpp"
#include "route/router.hpp"
#include "support/fork.hpp"
#include "support/handler_thread.hpp"
#include "support/thread.hpp"

namespace redislock {
namespace {

/// Joins the lease logic to the network, the clock and the threads.
class LiveCore final : public Core, private lease::Host, public std::enable_shared_from_this<LiveCore> {
 public:
  explicit LiveCore(net::Settings settings) : dialer_{std::move(settings)} {
    if (options().dialect == Dialect::native) router_.listen_unless_clustered(engine_.grant_channel({}));
  }

  void belong_to(const detail::SessionPtr& session) { session_ = session; }

  const net::Dialer& dialer() const override { return dialer_; }
  const net::Keyspace& keyspace() const override { return keyspace_; }
  observe::Monitor& monitor() override { return monitor_; }
  detail::Dispatcher& dispatcher() override { return handlers_; }
  bool forked() const noexcept override { return fork_.forked(); }
  bool in_handler() const noexcept override { return on_handler_thread(); }
  Failure about(std::string_view name, const Failure& cause) const override {
    return engine_.about(name, cause);
  }

  detail::LockPtr make_lock(std::string_view name, const detail::Claim& claim, LockOptions options,
                            lease::Reporting reporting, lease::Reporter reporter) override {
    return lease::make_lock(share_engine(), name, claim, std::move(options), reporting, std::move(reporter));
  }

  void run(std::string_view name, const net::Command& command, Duration patience, std::stop_token stop,
           Completion<net::Reply> done) override {
    if (forked()) return done(engine_.about(name, lease::Engine::forked()));
    const std::string key = keyspace_.key_of(name);
    net::Command keyed = command;
    keyed.key = key;
    const auto errand = std::make_shared<lease::Errand>(
        share_engine(), keyed, lease::Errand::Purpose::call,
        [this, name = std::string{name}, done = std::move(done)](Result<lease::Answer> answer) mutable {
          answer ? done(std::move(answer->reply)) : done(engine_.about(name, answer.failure()));
        });
    errand->heed(stop);
    const lease::Step step{engine_};
    errand->start(std::min(patience, options().outage_timeout));
  }

  void after(Duration delay, Function<void()> callback, std::stop_token stop) override {
    forked() ? callback() : lease::set_alarm(share_engine(), delay, stop, std::move(callback));
  }

  net::Health health(std::string_view name) override {
    return forked() ? net::Health{} : router_.health(keyspace_.key_of(name));
  }

  lease::Company company(std::string_view name, const detail::Attempt& attempt) override {
    if (forked()) return lease::Company::none;
    const std::string key = keyspace_.key_of(name);
    const lease::Step step{engine_};
    const lease::Room* room = engine_.find_room(key);
    return room != nullptr ? room->company(attempt) : lease::Company::none;
  }

  void close() override {
    if (forked()) return;
    engine_.close();
    closed_.request_stop();
  }

  std::stop_token closed() const override { return closed_.get_token(); }

  void shut_down() override {
    engine_.close();
    router_.drop_claims();
    // A grant that is on its way to a handler is given back there, so the handlers run before the wait.
    handlers_.catch_up();
    engine_.drain(options().command_timeout);
    router_.stop();
    reactor_.stop();
    engine_.stop();
    handlers_.stop();
    monitor_.stop();
  }

 private:
  const ClientOptions& options() const { return dialer_.settings().options; }
  std::shared_ptr<lease::Engine> share_engine() { return {shared_from_this(), &engine_}; }

  TimePoint now() const noexcept override { return Clock::now(); }
  void wake_at(TimePoint time) override { reactor_.wake_at(watchdog_, time); }
  void announce_loss(std::stop_source lost) override { losses_.announce(std::move(lost)); }
  detail::KeepAlive keep_alive() override { return session_.lock(); }

  const ForkDetector fork_;
  std::weak_ptr<detail::Session> session_;
  std::stop_source closed_;
  const net::Dialer dialer_;
  const net::Keyspace keyspace_{options().prefix};
  observe::Monitor monitor_{options().metrics, options().observer};
  HandlerThread handlers_;
  net::Reactor reactor_;
  LossNotifier losses_{reactor_};
  net::Courier courier_{reactor_, handlers_};
  route::Router router_{dialer_, keyspace_, reactor_, courier_, monitor_, engine_};
  lease::Engine engine_{{*this, router_, monitor_, keyspace_, options(), to_string(dialer_.settings())}};
  const net::Reactor::Id watchdog_{reactor_.add([this] { engine_.tick(); })};
};

/// For a core that cannot be shut down. It stays reachable, so that no leak checker reports it.
void keep_for_good(std::shared_ptr<Core> core) {
  struct Kept {
    std::shared_ptr<Core> core;
    Kept* next;
  };
  static std::atomic<Kept*> for_good;
  auto* const kept = new Kept{std::move(core), nullptr};
  kept->next = for_good.exchange(kept);
}

}  // namespace

namespace detail {

SessionPtr Session::open(std::string_view url, ClientOptions options) {
  const auto core = std::make_shared<LiveCore>(net::parse_url(url, std::move(options)).or_throw());
  auto session = std::make_shared<Session>(core);
  core->belong_to(session);
  return session;
}

Session::~Session() {
  if (core_->forked()) {
    // Its threads are not in this process, and its sockets are the parent's.
    keep_for_good(std::move(core_));
  } else if (on_library_thread() || Cork::active()) {
    // The margin is for the observer's last events.
    const Duration limit = core_->dialer().settings().options.command_timeout + 3s;
    if (!shut_down_in_background([core = core_] { core->shut_down(); }, limit)) {
      keep_for_good(std::move(core_));
    }
  } else {
    core_->shut_down();
  }
}

}  // namespace detail
}  // namespace redislock
