// What a snippet in the docs may use without declaring it. Snippets are compiled and never linked, so nothing
// here is defined. A snippet's own declarations hide these.
#pragma once

#include <chrono>
#include <cstdint>
#include <iostream>
#include <mutex>
#include <optional>
#include <redislock/redislock.hpp>
#include <redislock/testing.hpp>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

using namespace std::chrono_literals;

extern redislock::Client client;
extern redislock::RedisLock lock;
extern std::stop_token stop;

struct Ledger {
  void raise_fence(const std::string& order, std::uint64_t token);
  bool is_charged(const std::string& order);
  bool charge(const std::string& order, std::uint64_t token);
};
extern Ledger ledger;
extern std::string order;

std::string fetch_token();
void work();
/// One piece of a long job. False once there is no more.
bool step();
