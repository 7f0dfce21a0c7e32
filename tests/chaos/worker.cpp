#include "chaos/worker.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <random>
#include <redislock/redislock.hpp>

#include "chaos/stage.hpp"

namespace redislock::chaos {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

enum class Kind {
  lock,
  fair,
  multi,
  election,
  load,
  read,
  write,
  upgrade,
  downgrade,
  permit,
  permits,
  redlock,
  latch,
  once
};

struct Job {
  Kind kind;
  const char* label;
  std::vector<std::string> names;
  int weight{1};
  int capacity{1};
};

const std::vector<Job> jobs{{Kind::lock, "lock", {"a"}},
                            {Kind::fair, "fair", {"b"}},
                            {Kind::multi, "multi", {"b", "a"}},
                            {Kind::election, "election", {"leader"}},
                            {Kind::load, "load", {"cache"}},
                            {Kind::read, "read", {"config"}, 1, 1000},
                            {Kind::write, "write", {"config"}, 1000, 1000},
                            {Kind::upgrade, "upgrade", {"config"}, 1000, 1000},
                            {Kind::downgrade, "downgrade", {"config"}, 1, 1000},
                            {Kind::permit, "permit", {"pool"}, 1, 3},
                            {Kind::permits, "permits", {"pool"}, 3, 3},
                            {Kind::redlock, "redlock", {"quorum"}},
                            {Kind::latch, "latch", {"a"}},
                            {Kind::once, "once", {"a"}}};

/// Of a latch, and of the marker of a job that is done.
constexpr std::chrono::nanoseconds time_to_live = 1min;

/// Each job is done at two paces, on names of their own. Quick holds meet the races, and slow ones are still
/// under way when a fault strikes.
struct Pace {
  const char* label;
  int longest_hold_ms;
  int longest_rest_ms;
};
constexpr std::array<Pace, 2> paces{{{"quick", 6, 80}, {"slow", 600, 100}}};

std::string actor_name(const std::string& worker, const Job& job, const Pace& pace) {
  return fmt::format("{}/{}/{}", worker, job.label, pace.label);
}

/// Empty if the store refuses.
std::optional<std::string> ask_store(const std::string& request) {
  static std::mutex mutex;
  const std::scoped_lock lock{mutex};
  testing::tell_parent(request);
  std::optional<std::string> answer = testing::hear_parent();
  if (!answer) std::_Exit(0);
  return answer == "refused" ? std::nullopt : answer;
}

class Actor {
 public:
  Actor(const std::string& worker, const Job& job, const Pace& pace, unsigned seed)
      : name_{actor_name(worker, job, pace)}, job_{job}, pace_{pace}, random_{seed} {
    for (const std::string& name : job.names) names_.push_back(name + ":" + pace.label);
  }

  [[noreturn]] void run(const Client& client, const std::vector<Client>& quorum) {
    const Lockable lock = make_lock(client, quorum);
    for (;; ++round_) {
      std::error_code error;
      if (job_.kind == Kind::latch) {
        count_a_latch_down(client, error);
      } else if (job_.kind == Kind::once) {
        deliver_a_job(client, error);
      } else if (job_.kind == Kind::election) {
        const auto lead = [&](const std::stop_token&, const LockGuard& guard) { work(guard); };
        LeaderElection{client, names_[0], {.lease = lease}}.campaign(lead, some_wait(), error);
      } else if (job_.kind == Kind::load) {
        fill_a_cache(client, error);
      } else if (job_.kind == Kind::upgrade || job_.kind == Kind::downgrade) {
        change_sides(ReadWriteLock{client, names_[0], {.lease = lease}}, error);
      } else {
        with_lock(
            lock, some_wait(), [&](const LockGuard& guard) { work(guard); }, [](Refusal) {}, error);
      }
      if (!is_expected(error)) {
        fmt::print(stderr, "{}: {}\n", name_, error.message());
        std::_Exit(1);
      }
      std::this_thread::sleep_for(up_to(pace_.longest_rest_ms));
    }
  }

 private:
  Lockable make_lock(const Client& client, const std::vector<Client>& quorum) const {
    const LockOptions options{
        .lease = lease, .reentrant = job_.kind == Kind::fair, .fair = job_.kind == Kind::fair};
    switch (job_.kind) {
      case Kind::multi:
        return MultiLock{client, names_, options};
      case Kind::read:
        return ReadWriteLock{client, names_[0], options}.read();
      case Kind::write:
        return ReadWriteLock{client, names_[0], options}.write();
      case Kind::permit:
      case Kind::permits:
        return Semaphore{client, names_[0], job_.capacity, options}.permits(job_.weight);
      case Kind::redlock:
        return RedLock{quorum, names_[0], options};
      default:
        return RedisLock{client, names_[0], options};
    }
  }

  milliseconds up_to(int limit) { return milliseconds{std::uniform_int_distribution{0, limit}(random_)}; }

  /// In every other round it is long enough for any queue, so that nobody starves by the luck of the draw.
  milliseconds some_wait() { return round_ % 2 == 0 ? up_to(4000) : 1min; }

  // It writes without asking whether it still holds the lock, so only the store stops it after a pause.
  void work(const LockGuard& guard) {
    id_ = fmt::format("{}.{}", ::getpid(), ++holds_);
    const Instant begin = now();
    for (const std::string& name : names_) {
      tell("begin", name, fmt::format("{} {} {} {} {}", name_, name, job_.weight, job_.capacity, begin));
    }
    promise(guard, 0);
    std::error_code error;
    const std::uint64_t token = guard.fencing_token(error);
    promise(guard, token);

    std::map<std::string, std::int64_t> values;
    for (const std::string& name : names_) {
      if (error || job_.weight < job_.capacity) break;
      if (const auto value = ask_store(fmt::format("read {} {}", name, token)))
        values[name] = std::stoll(*value);
    }
    std::this_thread::sleep_for(up_to(pace_.longest_hold_ms));
    for (const auto& [name, value] : values) ask_store(fmt::format("write {} {} {}", name, token, value + 1));

    promise(guard, 0);
    for (const std::string& name : names_) tell("end", name, std::to_string(now()));
  }

  /// Only the second side is recorded, since an upgrade overlaps its own read hold.
  void change_sides(const ReadWriteLock& lock, std::error_code& error) {
    const bool upgrades = job_.kind == Kind::upgrade;
    auto first = (upgrades ? lock.read() : lock.write()).try_acquire(some_wait(), error);
    if (!first) return;
    const auto second =
        upgrades ? lock.try_upgrade(*first, some_wait(), error) : lock.downgrade(std::move(*first), error);
    if (second && !error) work(*second);
    if (!upgrades || error != Errc::deadlock) return;
    error.clear();
    tell_success();  // Of readers that enter together, only one can upgrade.
  }

  /// The tag puts it in a slot that faults strike.
  std::string tagged(const std::string& id) const {
    return fmt::format("{{{}}}{}:{}", names_[0], job_.label, id);
  }

  /// The value is never found, so every call loads.
  void fill_a_cache(const Client& client, std::error_code& error) {
    const auto load = [&](const LockGuard& guard) {
      work(guard);
      return true;
    };
    const auto miss = [] { return std::optional<bool>{}; };
    static_cast<void>(load_once(client, names_[0], miss, load, some_wait(), {.lease = lease}, error));
  }

  /// A waiter that missed the opening would hang, and this actor would count as starved.
  void count_a_latch_down(const Client& client, std::error_code& error) {
    constexpr int count = 3;
    const std::string name = tagged(fmt::format("{}.{}", ::getpid(), ++holds_));
    const CountDownLatch latch{client, name};
    latch.arm(count, time_to_live, error);

    std::error_code waited;
    std::jthread waiter{[&](const std::stop_token& stop) {
      if (latch.wait_for(forever, stop, waited)) testing::tell_parent(fmt::format("open {} {}", name, count));
    }};
    for (int made = 0; made < count && !error; ++made) {
      std::this_thread::sleep_for(up_to(pace_.longest_hold_ms));
      testing::tell_parent("count_down " + name);
      latch.count_down(error);
    }
    if (error) waiter.request_stop();
    waiter.join();
    if (!error) error = waited;
    if (!error) tell_success();
    // Without replica acknowledgement, a failover can undo `arm`.
    if (error == Errc::no_latch) error.clear();
  }

  /// All processes draw from the same jobs. One falls due every 200 ms, and is delivered for longer than a
  /// failover takes.
  void deliver_a_job(const Client& client, std::error_code& error) {
    const milliseconds age = random_() % 2 == 0 ? 0ms : up_to(10'000);
    const std::string name = tagged(std::to_string((std::chrono::nanoseconds{now()} - age) / 200ms));
    Instant begin = 0;
    const auto job = [&](const LockGuard& guard) {
      begin = now();  // First, so that a pause cannot put it past the end of the hold.
      if (guard.held()) testing::tell_parent(fmt::format("run {} {}", name, begin));
      std::this_thread::sleep_for(up_to(pace_.longest_hold_ms));
    };
    if (run_once(client, name, time_to_live, job, up_to(300), {.lease = lease}, {}, error) != Once::ran)
      return;
    testing::tell_parent(fmt::format("ran {} {} {}", name, begin, begin + time_to_live.count()));
    tell_success();
  }

  void tell_success() const { testing::tell_parent(fmt::format("success {} {}", name_, now())); }

  /// Records for how long the guard says that nobody else can get in, even if this process dies.
  void promise(const LockGuard& guard, std::uint64_t token) const {
    const Instant asked = now();  // First, so that a pause in between can only understate the promise.
    const Duration remaining = guard.remaining();
    if (remaining <= 0s) return;
    for (const std::string& name : names_) {
      tell("valid", name, fmt::format("{} {}", asked + remaining.count(), token));
    }
  }

  void tell(const char* verb, const std::string& name, const std::string& rest) const {
    testing::tell_parent(fmt::format("{} {}.{} {}", verb, id_, name, rest));
  }

  static inline std::atomic<long> holds_{0};
  std::string name_;
  const Job& job_;
  const Pace& pace_;
  std::mt19937 random_;
  std::vector<std::string> names_;
  std::string id_;
  long round_{0};
};

// Its arguments are a name, a seed and the URLs.
const testing::ChildProgram program{
    "chaos-worker", [](const testing::Arguments& arguments) {
      const Client client{arguments.at(2)};
      const std::vector<Client> quorum(arguments.begin() + 3, arguments.end());
      std::mt19937 seeds{static_cast<unsigned>(std::stoul(arguments[1]))};
      std::vector<std::thread> threads;
      for (const Job& job : jobs) {
        for (const Pace& pace : paces) {
          Actor actor{arguments[0], job, pace, static_cast<unsigned>(seeds())};
          threads.emplace_back([&client, &quorum, actor]() mutable { actor.run(client, quorum); });
        }
      }
      for (std::thread& thread : threads) thread.join();
      return 0;
    }};

}  // namespace

Worker::Worker(std::string name, unsigned seed, testing::Arguments urls, Store& store)
    : name_{std::move(name)}, seed_{seed}, urls_{std::move(urls)}, store_{store} {
  replace();
}

std::set<std::string> Worker::actors() const {
  std::set<std::string> names;
  for (const Job& job : jobs) {
    for (const Pace& pace : paces) names.insert(actor_name(name_, job, pace));
  }
  return names;
}

Worker::~Worker() { child_->kill(); }

void Worker::stop() {
  child_->kill();
  server_ = {};
  const int status = child_->wait();
  if (status != 128 + SIGKILL)
    throw std::runtime_error{fmt::format("{} had ended with status {}", name_, status)};
}

void Worker::replace() {
  if (child_) stop();
  testing::Arguments arguments{name_, std::to_string(seed_++)};
  arguments.insert(arguments.end(), urls_.begin(), urls_.end());
  child_.emplace(program, arguments);
  server_ = std::jthread{[this](const std::stop_token& stop) { serve(stop); }};
}

// It ends only once the child has nothing more to say, so the last words of a killed one are recorded.
void Worker::serve(const std::stop_token& stop) {
  for (;;) {
    const bool last_round = stop.stop_requested();
    const std::optional<std::string> request = child_->try_read_line(100ms);
    if (!request && last_round) return;
    const std::string answer = request ? store_.serve(*request) : "";
    try {
      if (!answer.empty()) child_->write_line(answer);
    } catch (const std::runtime_error&) {
      // It was killed while it waited for the answer.
    }
  }
}

}  // namespace redislock::chaos
