// redis-plus-plus at its best: a connection for each thread, and one watcher where the default starts a
// thread for each mutex.

#include <fmt/format.h>
#include <sw/redis++/patterns/redlock.h>
#include <sw/redis++/redis++.h>
#include <sw/redis++/version.h>

#include "contender.hpp"

namespace redislock::bench {
namespace {

using sw::redis::RedMutex;

Contender red_mutex(std::string name, void (*acquire)(RedMutex&)) {
  return {std::move(name), [acquire](const Setup& setup) {
            sw::redis::ConnectionOptions server;
            server.host = "127.0.0.1";
            server.port = setup.port;
            sw::redis::ConnectionPoolOptions pool;
            pool.size = setup.load.lanes;
            const auto redis = std::make_shared<sw::redis::Redis>(server, pool);
            const auto watcher = std::make_shared<sw::redis::LockWatcher>();
            return on_threads([=](Lane& lane) {
              RedMutex mutex{redis, lane.name(), nullptr, {}, watcher};
              acquire(mutex);
              lane.work();
              mutex.unlock();
            });
          }};
}

}  // namespace

std::vector<Contender> red_mutexes() {
  return {red_mutex("redmutex-try-lock",
                    [](RedMutex& mutex) {
                      while (!mutex.try_lock()) std::this_thread::sleep_for(retry_pause);
                    }),
          red_mutex("redmutex-lock", [](RedMutex& mutex) { mutex.lock(); })};
}

std::string red_mutex_version() {
  return fmt::format("{}.{}.{}", sw::redis::VERSION_MAJOR, sw::redis::VERSION_MINOR,
                     sw::redis::VERSION_PATCH);
}

}  // namespace redislock::bench
