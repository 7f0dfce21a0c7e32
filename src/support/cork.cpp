#include "support/cork.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <redislock/detail/faces.hpp>
#include <vector>

namespace redislock {
namespace {

/// What one thread's corks hold back.
struct Bottle {
  int corks{0};
  std::vector<std::shared_ptr<Outlet>> outlets;
  std::vector<Function<void()>> callbacks;
  std::vector<Function<void()>> running;

  std::shared_ptr<Outlet> take_outlet() {
    std::shared_ptr<Outlet> outlet = std::move(outlets.back());
    outlets.pop_back();
    return outlet;
  }

  /// Writes go first, so that Redis works while the callbacks run. The last cork stays in meanwhile.
  template <class Idle>
  void uncork(Idle idle) {
    while (corks == 1 && !(outlets.empty() && callbacks.empty())) {
      // A thread that waited on one of several servers would be stuck if that one were frozen.
      if (outlets.size() == 1 && callbacks.empty() && idle()) {
        take_outlet()->serve();
        continue;
      }
      while (!outlets.empty()) take_outlet()->flush();
      running.swap(callbacks);
      for (Function<void()>& callback : running) std::exchange(callback, {})();
      running.clear();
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

enum BlockerState : std::uint32_t { awake, asleep, woken };

// `std::atomic::wait` yields in a loop first, which is ruinous on a busy machine.
void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

Cork::Cork() noexcept { ++bottle().corks; }

Cork::~Cork() {
  current->uncork([] { return false; });
}

bool Cork::active() noexcept { return current != nullptr && current->corks > 0; }

void Cork::note(Outlet& outlet) {
  auto& outlets = current->outlets;
  if (std::ranges::none_of(outlets, [&](const auto& noted) { return noted.get() == &outlet; })) {
    outlets.push_back(outlet.shared_from_this());
  }
}

void Cork::defer(Function<void()> callback) { current->callbacks.push_back(std::move(callback)); }

namespace detail {

Blocker::Blocker() noexcept { ++bottle().corks; }

Blocker::~Blocker() {
  if (corked_) current->uncork([] { return false; });
}

void Blocker::wait() noexcept {
  corked_ = false;
  current->uncork([this] { return state_.load() != woken; });
  std::uint32_t expected = awake;
  state_.compare_exchange_strong(expected, asleep);
  while (state_.load() != woken) futex(state_, FUTEX_WAIT_PRIVATE, asleep);
}

void Blocker::wake() noexcept {
  // The blocker may be gone right after the exchange. The system call uses only its address.
  if (state_.exchange(woken) == asleep) futex(state_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace detail
}  // namespace redislock
