// Holders of any primitive that a test can kill, and crowds of waiters that need no threads.
#pragma once

#include <cstddef>
#include <mutex>
#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/testing.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "support/child.hpp"

namespace redislock::testing {

/// Something on the key "name". `kind` is lock, reentrant, read, write, permit (1 of 3), permits (3 of 3),
/// multi (with "other") or redlock. Only the last uses more than the first client.
Lockable primitive(std::string_view kind, const std::vector<Client>& clients, LockOptions options = {});

/// A process that waits for `primitive(kind)` without limit, and then holds it.
class Holding : public Child {
 public:
  Holding(const std::string& kind, const std::vector<std::string>& urls,
          std::chrono::milliseconds lease = std::chrono::seconds{30});

  /// Waits until the process has its guard.
  [[nodiscard]] bool holds() { return read_line() == "held"; }
  Release release();
};

/// The PTTL of "name" while another process holds it. Zero otherwise, so a successor in this one does not
/// count.
Duration time_left_to_child(const Server& server);

/// Async acquisitions, whose guards are kept until `release`. Destroying it cancels those that still wait.
class Crowd {
 public:
  Crowd(const Lockable& lock, std::size_t size);
  ~Crowd();

  /// How many guards are held now.
  std::size_t holding() const;
  [[nodiscard]] bool reaches(std::size_t holders) const;
  void release();

 private:
  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::size_t waiting_;
  std::vector<LockGuard> guards_;
};

}  // namespace redislock::testing
