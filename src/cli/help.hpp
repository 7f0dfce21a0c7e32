#pragma once

// What --help prints below the options.

namespace redislock::cli::help {

inline constexpr const char* overview = R"(Examples:
  export REDISLOCK_URL=redis://127.0.0.1:6379
  redislock run backup -- pg_dump -f shop.sql shop
  redislock list 'order:*'
  redislock show order:42
  redislock unlock --force order:42
  redislock doctor

A duration has a unit: 500ms, 1.5s, 2m, 1h. Each subcommand has a --help of its own.)";

inline constexpr const char* run = R"(Examples:
  redislock run backup -- pg_dump -f shop.sql shop
  redislock run --wait 0s import -- ./import.sh           give up if it is running
  redislock run --shared schema -- ./report               many at once, but not with:
  redislock run --exclusive schema -- ./migrate
  redislock run --semaphore 4 encoders -- ./encode a.mov  four at once
  redislock run --once-per 1h invoices -- ./send          in the crontab of every host

The command gets REDISLOCK_FENCING_TOKEN and this program's signals. No shell is involved. If the
lock is lost or this program is killed, the command and its children are stopped.

The exit status is the command's, or: 75 busy, 69 Redis is unavailable, 74 the lock was lost,
64 usage, 65 the name is in use for something else, 77 access denied, 78 unsafe server.)";

inline constexpr const char* list = R"(Examples:
  redislock list
  redislock list --json 'order:*' | jq -r '.[] | select(.waiters != []) | .name')";

inline constexpr const char* show = R"(Examples:
  redislock show order:42
  redislock show --json order:42 | jq '.holders[0].pid')";

inline constexpr const char* top = R"(Examples:
  redislock top
  redislock top --interval 500ms 'order:*'
  redislock top --json --count 1

Each update scans the keys of every primary.)";

inline constexpr const char* unlock = R"(Examples:
  redislock unlock --force order:42

The next waiter gets the lock at once. The evicted holder finds out at its next renewal, and only
fencing stops its writes. A key that is not a lock is left alone, with exit status 65.)";

inline constexpr const char* doctor = R"(Examples:
  redislock doctor --url 'rediss://app@redis.internal?password_file=/run/secrets/redis'

It writes nothing. The exit status is 1 if it finds a problem, and 0 if it only warns.)";

}  // namespace redislock::cli::help
