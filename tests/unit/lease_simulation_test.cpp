// Runs the lease logic of several clients against a model of Redis, on one thread and a fake clock.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <list>
#include <set>

#include "lease/lock.hpp"
#include "unit/simulated_network.hpp"

namespace redislock::simulation {
namespace {

constexpr std::string_view exclusion = "two guards never both say held()";
constexpr std::string_view backing = "Redis keeps a hold for as long as its guard trusts it";
constexpr std::string_view warning = "a running holder is told of its loss before Redis can grant again";
constexpr std::string_view fencing = "fencing tokens rise from hold to hold";
constexpr std::string_view completion = "every completion runs exactly once";
constexpr std::string_view progress = "on a healthy network everyone gets the lock";
constexpr std::string_view tidiness = "nothing is left behind";

constexpr int clients = 3;
constexpr int callers_per_client = 3;

/// The story of one seed: a storm, then calm.
class Simulation {
 public:
  Simulation(std::uint64_t seed, Flaw flaw, bool traced = false) : world_{seed, traced}, flaw_{flaw} {
    world_.mishap_percent = world_.one_of({2U, 10U, 30U});
    for (int count = 0; count < clients; ++count) start_client();
    world_.after(world_.a_while(), [this] { strike(); });
    world_.after(10s, [this] { heal(); });
    run_while([&] { return stormy_ || busy(); });
    run_round(Patience::endless);

    // What the storm kept from being given back may stay until it expires. After that there is no excuse.
    run_for(30s);
    for (int count = 0; count < 3; ++count) {
      run_round(Patience::any);
      for (const Name& name : names_) require(!redis_.has_trace_of(name.key), tidiness);
    }

    run_for(30s);
    require(std::ranges::count(completions_, 1) == std::ssize(completions_), completion);
    for (Client& client : clients_) {
      require(client.process.engine.use_count() == 1, tidiness);
      client.process.crash();
    }
    run_for(30s);
  }

  std::set<std::string_view> broken;  ///< The rules.
  std::set<std::string> seen;         ///< What has happened at least once.
  std::string story;                  ///< If traced, what led up to the first broken rule.

 private:
  enum class Patience { any, endless };

  struct Client {
    Client(World& world, ModelRedis& redis, std::size_t number) : process{world, redis, number} {}

    Process process;
    LockOptions usual;  ///< A lock passes from caller to caller only if their options agree.
  };

  struct Guard {
    Process& process;
    std::shared_ptr<lease::Member> hold;
    int serial;
    std::stop_token lost{hold->lost()};  ///< Asked for later, it would fire without the timer.
  };

  struct Name {
    std::string key;
    std::list<Guard> guards{};
    int holds{0};
    std::string last_id{};
    int last_fenced{0};
    std::uint64_t last_token{0};
  };

  /// Counts the calls of a completion.
  template <class Callback>
  auto once(Callback callback) {
    completions_.push_back(0);
    return [this, index = completions_.size() - 1, callback](const auto& result) {
      if (++completions_[index] == 1) callback(result);
    };
  }

  void start_client() {
    Client& client = clients_.emplace_back(world_, redis_, clients_.size());
    client.usual = any_options();
    for (int count = 0; count < callers_per_client; ++count) call_again(client);
  }

  LockOptions any_options() {
    LockOptions options{.lease = world_.one_of({60ms, 300ms, 1500ms, 3000ms}),
                        .watchdog = world_.chance(80),
                        .fair = world_.chance(30)};
    if (world_.chance(10)) options.max_hold = 1ms + world_.a_while();
    return options;
  }

  void strike() {
    if (!stormy_) return;
    for (Client& client : clients_) {
      if (client.process.crashed()) continue;
      if (world_.chance(10)) client.process.pause(world_.a_while());
      if (world_.chance(10)) client.process.disconnect(world_.a_while());
      if (!world_.chance(4)) continue;
      seen.insert("crash");
      client.process.crash();
      world_.after(world_.a_while(), [this] { start_client(); });
    }
    world_.after(world_.up_to(1s), [this] { strike(); });
  }

  void heal() {
    world_.note("the network heals");
    world_.mishap_percent = 0;
    stormy_ = false;
  }

  void call_again(Client& client) {
    client.process.after(world_.up_to(world_.one_of<nanoseconds>({1ms, 300ms})), [this, &client] {
      if (stormy_ && !client.process.crashed()) acquire(client, Patience::any);
    });
  }

  void acquire(Client& client, Patience patience) {
    Name& name = names_[world_.chance(80) ? 0 : 1];
    detail::Attempt attempt{.wait = forever};
    if (patience == Patience::any && world_.chance(50))
      attempt.wait = world_.chance(25) ? 0s : world_.a_while();
    if (patience == Patience::any && world_.chance(25)) {
      std::stop_source stop;
      attempt.stop = stop.get_token();
      client.process.after(world_.a_while(), [stop]() mutable { stop.request_stop(); });
    }
    ++callers_;
    lease::make_lock(client.process.engine, name.key, {}, world_.chance(80) ? client.usual : any_options(),
                     lease::Reporting::quiet)
        ->acquire(attempt, once([this, &client, &name, patience](const Result<detail::HoldPtr>& hold) {
                    if (hold) return use(client, name, std::static_pointer_cast<lease::Member>(*hold));
                    require(patience == Patience::any, progress);
                    seen.insert(hold.error().message());
                    --callers_;
                    call_again(client);
                  }));
  }

  void use(Client& client, Name& name, const std::shared_ptr<lease::Member>& hold) {
    Process& process = client.process;
    world_.note("client {} holds {} as {:.8} for {:.3f} ms", process.number, name.key, hold->id(),
                hold->remaining() / 1.0ms);
    if (std::exchange(name.last_id, hold->id()) == hold->id()) seen.insert("local turn");
    const auto guard = name.guards.insert(name.guards.end(), {process, hold, ++name.holds});

    const nanoseconds span = world_.up_to(world_.one_of<nanoseconds>({500us, 500us, 50ms, 300ms, 2s}));
    if (world_.chance(60)) process.after(world_.up_to(span), [this, &name, guard] { fence(name, *guard); });
    if (world_.chance(20)) process.after(world_.up_to(span), [this, guard] { extend(*guard); });
    process.after(span + 1ns, [this, &client, &name, guard] { release(client, name, guard); });
  }

  void fence(Name& name, const Guard& guard) {
    guard.hold->fence(once([this, &name, serial = guard.serial](const Result<std::uint64_t>& token) {
      if (!token) return;
      seen.insert("fenced");
      require(serial > name.last_fenced && *token > name.last_token, fencing);
      name.last_fenced = serial;
      name.last_token = *token;
    }));
  }

  void extend(const Guard& guard) {
    guard.hold->extend(1ms + world_.a_while(), once([this](const Result<Done>& done) {
                         if (done) seen.insert("extended");
                       }));
  }

  void release(Client& client, Name& name, std::list<Guard>::iterator guard) {
    world_.note("client {} releases {:.8}", client.process.number, guard->hold->id());
    guard->hold->release({}, once([this, &client](Release outcome) {
                           if (outcome == Release::lost) seen.insert("lost");
                           --callers_;
                           call_again(client);
                         }));
    require(guard->hold->remaining() == 0s, exclusion);
    name.guards.erase(guard);
  }

  /// Has each caller of each living client acquire once.
  void run_round(Patience patience) {
    for (Client& client : clients_) {
      for (int count = 0; count < callers_per_client && !client.process.crashed(); ++count)
        acquire(client, patience);
    }
    run_while([&] { return busy(); });
  }

  [[nodiscard]] bool busy() const {
    return callers_ > 0 || std::ranges::any_of(clients_, &Process::awaits_replies, &Client::process);
  }

  void run_while(const std::function<bool()>& condition) {
    const nanoseconds limit = world_.now() + 60s;
    while (condition() && world_.step(limit)) check_guards();
    require(!condition(), progress);
  }

  void run_for(nanoseconds span) {
    const nanoseconds limit = world_.now() + span;
    world_.after(span, [] {});
    while (world_.step(limit)) check_guards();
  }

  /// Each guard is checked to the end of its time, so no overlap can hide between two events.
  void check_guards() {
    for (const Name& name : names_) {
      int held = 0;
      for (const Guard& guard : name.guards) {
        const nanoseconds backed = redis_.time_left(name.key, guard.hold->id());
        if (backed == 0s && guard.process.running()) {
          seen.insert("outlived its hold");
          require(guard.lost.stop_requested(), warning);
        }
        const nanoseconds trusted = guard.process.true_span(guard.hold->remaining());
        if (trusted == 0s) continue;
        require(++held == 1, exclusion);
        require(trusted <= backed, backing);
      }
    }
  }

  void require(bool holds, std::string_view rule) {
    if (holds || !broken.insert(rule).second || broken.size() > 1) return;
    const std::size_t lines = world_.trace.size();
    for (std::size_t line = lines - std::min<std::size_t>(lines, 60); line < lines; ++line)
      story += world_.trace[line] + '\n';
  }

  void publish(const std::string& id, const std::string& message) {
    seen.insert("grant from the queue");
    for (Client& client : clients_) {
      if (client.process.engine->client_id() == id) client.process.publish(message);
    }
  }

  World world_;
  const Flaw flaw_;
  ModelRedis redis_{world_.now(), flaw_, std::bind_front(&Simulation::publish, this)};
  std::list<Client> clients_;
  std::array<Name, 2> names_{{{"hot"}, {"cold"}}};
  std::vector<int> completions_;
  int callers_{0};  ///< Between the start of an acquire and the end of its release.
  bool stormy_{true};
};

std::uint64_t seeds() {
  const char* const count = std::getenv("REDISLOCK_SEEDS");
  return count != nullptr ? std::stoull(count) : 100;
}

bool some_seed_breaks(std::string_view rule, Flaw flaw) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    if (Simulation{seed, flaw}.broken.contains(rule)) return true;
  }
  return false;
}

TEST(LeaseSimulation, TwoGuardsNeverBothSayHeld) {
  std::set<std::string> seen;
  for (std::uint64_t seed = 1; seed <= seeds(); ++seed) {
    Simulation simulation{seed, Flaw::none};
    ASSERT_THAT(simulation.broken, ::testing::IsEmpty()) << "seed " << seed << ":\n"
                                                         << Simulation{seed, Flaw::none, true}.story;
    seen.merge(simulation.seen);
  }
  EXPECT_THAT(seen, ::testing::IsSupersetOf({"crash", "extended", "fenced", "grant from the queue",
                                             "local turn", "lost", "outlived its hold"}));
  for (const Errc code : {Errc::timeout, Errc::cancelled, Errc::unavailable, Errc::not_replicated})
    EXPECT_THAT(seen, ::testing::Contains(make_error_code(code).message()));
}

TEST(LeaseSimulation, NoticesARedisThatBreaksItsWord) {
  EXPECT_TRUE(some_seed_breaks(exclusion, Flaw::expires_early));
  EXPECT_TRUE(some_seed_breaks(backing, Flaw::expires_early));
  EXPECT_TRUE(some_seed_breaks(warning, Flaw::expires_early));
  EXPECT_TRUE(some_seed_breaks(fencing, Flaw::repeats_fencing_tokens));
  EXPECT_TRUE(some_seed_breaks(tidiness, Flaw::ignores_withdrawals));
  EXPECT_TRUE(some_seed_breaks(progress, Flaw::never_admits));
}

}  // namespace
}  // namespace redislock::simulation
