#include <gmock/gmock.h>

#include "support/child.hpp"

int main(int argc, char** argv) {
  if (const auto exit_code = redislock::testing::run_child_program(argc, argv)) return *exit_code;
  ::testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
