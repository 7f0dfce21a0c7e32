#include <gmock/gmock.h>

#include "support/child.hpp"

// An exception that crosses threads is freed by a count inside libstdc++, which ThreadSanitizer cannot see.
extern "C" const char* __tsan_default_suppressions() { return "race:exception_ptr::_M_release\n"; }

int main(int argc, char** argv) {
  if (const auto exit_code = redislock::testing::run_child_program(argc, argv)) return *exit_code;
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
