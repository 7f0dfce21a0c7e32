#pragma once

namespace redislock {

struct Metrics {};

}  // namespace redislock
