#include "support/cork.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "support/busy_wait.hpp"
#include "support/parking.hpp"

namespace redislock {
namespace {

/// A sleeper adds the number of its spot to `asleep`, and a dozer that of its bell to `dozing`.
enum BlockerState : std::uint32_t { awake, woken, asleep, dozing = 1U << 31 };

/// Of threads that have been alerted. A hit saves the whole latency of a wake.
constinit BusyWait alertness{8us, 4};

/// What one thread's corks and series hold back.
struct Bottle {
  int corks{0};
  std::vector<std::shared_ptr<Outlet>> outlets;
  std::vector<Function<void()>> callbacks;
  std::vector<Function<void()>> running;
  Series::Stage series{Series::Stage::none};
  int blockers{0};
  std::vector<std::shared_ptr<Outlet>> after_series;
  WakeList sleepers;
  std::atomic<std::uint32_t>* waiting{nullptr};  ///< The state of the blocker whose `wait` is running.
  Function<void()> before_sleep;

  [[nodiscard]] bool idle() const noexcept { return waiting != nullptr && *waiting != woken; }

  std::shared_ptr<Outlet> take_outlet() {
    std::shared_ptr<Outlet> outlet = std::move(outlets.back());
    outlets.pop_back();
    return outlet;
  }

  void run_callbacks() {
    while (!callbacks.empty()) {
      running.swap(callbacks);
      for (Function<void()>& callback : running) std::exchange(callback, {})();
      running.clear();
    }
  }

  /// Writes go before wakes, so that Redis works while the sleepers do. The last cork stays in meanwhile.
  void uncork() {
    while (corks == 1) {
      run_callbacks();
      // A thread that waited on one of several servers would be stuck if that one were frozen.
      const bool serves = outlets.size() == 1 && idle();
      while (!serves && !outlets.empty()) take_outlet()->flush();
      sleepers.wake_all();
      if (serves) {
        take_outlet()->serve();
      } else if (callbacks.empty()) {
        if (!before_sleep) break;
        if (Function<void()> errand = std::move(before_sleep); idle()) errand();
      }
    }
    --corks;
  }
};

// A `thread_local` object would be destroyed before the static guards and thread-local ones that need it.
thread_local Bottle* current = nullptr;

Bottle& bottle() {
  if (current != nullptr) return *current;
  static const pthread_key_t cleanup = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* /*same*/) { delete std::exchange(current, nullptr); });
    return key;
  }();
  current = new Bottle;
  pthread_setspecific(cleanup, current);
  return *current;
}

void add_once(std::vector<std::shared_ptr<Outlet>>& outlets, Outlet& outlet) {
  if (std::ranges::none_of(outlets, [&](const auto& noted) { return noted.get() == &outlet; })) {
    outlets.push_back(outlet.shared_from_this());
  }
}

}  // namespace

Cork::Cork() noexcept { ++bottle().corks; }

Cork::~Cork() { current->uncork(); }

bool Cork::active() noexcept { return current != nullptr && current->corks > 0; }

void Cork::note(Outlet& outlet) { add_once(current->outlets, outlet); }

void Cork::defer(Function<void()> callback) { current->callbacks.push_back(std::move(callback)); }

void Cork::before_sleep(Function<void()> errand) {
  if (current->idle() && !current->before_sleep) current->before_sleep = std::move(errand);
}

void Cork::doze(int descriptor, int bell, std::chrono::milliseconds limit) noexcept {
  std::atomic<std::uint32_t>& state = *current->waiting;
  std::uint32_t before = awake;
  std::uint32_t meanwhile = dozing + static_cast<std::uint32_t>(bell);
  if (!state.compare_exchange_strong(before, meanwhile)) return;
  std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {bell, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), static_cast<int>(limit.count()));
  if (state.compare_exchange_strong(meanwhile, awake)) return;
  // The waker is bound to ring, and the bell must stay open until it has.
  for (eventfd_t rings = 0; rings == 0;) ::eventfd_read(bell, &rings);
}

Series::Stage Cork::series_stage() noexcept {
  return current != nullptr && current->blockers == 0 ? current->series : Series::Stage::none;
}

void Cork::note_for_series(Outlet& outlet) { add_once(current->after_series, outlet); }

namespace detail {

Series::Series(Stage stage) noexcept : outer_{std::exchange(bottle().series, stage)} {
  if (stage == Stage::more_to_come || current->after_series.empty()) return;
  const Cork cork;
  for (const auto& outlet : current->after_series) outlet->expect_no_more();
  current->after_series.clear();
}

Series::~Series() { current->series = outer_; }

Blocker::Blocker() noexcept {
  ++bottle().corks;
  ++current->blockers;
}

Blocker::~Blocker() {
  if (corked_) current->uncork();
  --current->blockers;
}

void Blocker::wait() noexcept {
  corked_ = false;
  auto* const outer = std::exchange(current->waiting, &state_);
  current->uncork();
  current->waiting = outer;
  for (;;) {
    std::uint32_t expected = awake;
    const ParkingSpot spot = ParkingSpot::here();
    const std::uint32_t parked = asleep + spot.number();
    if (!state_.compare_exchange_strong(expected, parked)) return;
    spot.sleep_while(state_, parked);
    if (state_ == woken) return;
    alertness.until([this] { return state_ == woken; });
  }
}

void Blocker::alert() noexcept {
  std::uint32_t before = state_;
  if (before < asleep || before >= dozing || !alertness.pays()) return;
  if (!state_.compare_exchange_strong(before, awake)) return;
  const Cork cork;
  current->sleepers.add(ParkingSpot{before - asleep});
}

void Blocker::wake() noexcept {
  // The blocker may be gone right after the exchange.
  const std::uint32_t before = state_.exchange(woken);
  if (before < asleep) return;
  if (before >= dozing) return static_cast<void>(::eventfd_write(static_cast<int>(before - dozing), 1));
  const Cork cork;
  current->sleepers.add(ParkingSpot{before - asleep});
}

}  // namespace detail
}  // namespace redislock
