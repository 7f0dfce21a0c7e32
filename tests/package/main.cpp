// Takes a lock as a user of the package would, and checks in Redis that it was taken and released.
#include <cstdlib>
#include <iostream>
#include <redislock/redislock.hpp>
#include <redislock/testing.hpp>

int main() {
  const redislock::testing::Server server;
  const auto key_exists = [&] { return server.command({"EXISTS", "order:42"}).integer == 1; };

  redislock::Client client{server.url()};
  redislock::RedisLock lock{client, "order:42"};
  redislock::LockGuard guard{lock};
  if (!key_exists()) {
    std::cerr << "the lock is held, but its key is not in Redis\n";
    return EXIT_FAILURE;
  }
  if (guard.release() != redislock::Release::released || key_exists()) {
    std::cerr << "the lock was not released\n";
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
