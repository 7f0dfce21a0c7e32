#pragma once

// The whole library, but for the opt-in headers coro.hpp, asio.hpp and testing.hpp.

#include <redislock/client.hpp>
#include <redislock/count_down_latch.hpp>
#include <redislock/diagnose.hpp>
#include <redislock/display.hpp>
#include <redislock/guard.hpp>
#include <redislock/leader_election.hpp>
#include <redislock/load_once.hpp>
#include <redislock/lockable.hpp>
#include <redislock/multi_lock.hpp>
#include <redislock/parse_duration.hpp>
#include <redislock/read_write_lock.hpp>
#include <redislock/red_lock.hpp>
#include <redislock/redis_lock.hpp>
#include <redislock/run_once.hpp>
#include <redislock/semaphore.hpp>
#include <redislock/with_lock.hpp>
