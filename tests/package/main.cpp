// Takes a lock as a user of the package would, and checks in Redis that it was taken and released.
#include <cstdlib>
#include <iostream>
#include <redislock/redislock.hpp>
#include <redislock/testing.hpp>
#include <string>
#include <string_view>

namespace {

bool says_how_to_get_tls(const std::string& address) {
  try {
    const redislock::Client client{"rediss://" + address};
  } catch (const redislock::Error& error) {
    const std::string_view message = error.what();
    return error.code() == redislock::Errc::tls && message.find("REDISLOCK_WITH_TLS") != message.npos;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const redislock::testing::Server server;
  if (argc > 1 && std::string_view{argv[1]} == "--without-tls" && !says_how_to_get_tls(server.address())) {
    std::cerr << "rediss:// was not refused with advice on how to build with TLS\n";
    return EXIT_FAILURE;
  }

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
