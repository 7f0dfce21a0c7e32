redislock_add_gtest(chaos_tests chaos_test.cpp history.cpp soak_test.cpp stage.cpp worker.cpp)
target_compile_definitions(chaos_tests PRIVATE REDISLOCK_SANITIZE="${REDISLOCK_SANITIZE}")
