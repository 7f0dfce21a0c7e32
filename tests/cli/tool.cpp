// Apart from the tests, which could not share the precompiled header if they had a definition of their own.

namespace redislock::testing {

extern const char* const tool_path = REDISLOCK_PROGRAM;

}  // namespace redislock::testing
