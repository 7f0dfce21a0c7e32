#pragma once

namespace redislock {

/// How a hold ended.
enum class Release {
  released,     ///< It was held to the end.
  lost,         ///< It had ended already, so someone else may have had the lock meanwhile.
  unconfirmed,  ///< It was valid by the local clock, but Redis did not confirm. The client keeps trying.
};

}  // namespace redislock
