# A project that uses redislock. tests/package/run copies it out of the checkout and builds it in each way.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

# Older than redislock needs, so that its target has to raise the standard.
set(CMAKE_CXX_STANDARD 17)

if(DEFINED FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(redislock GIT_REPOSITORY "${FROM_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(redislock)
elseif(DEFINED FROM_DIRECTORY)
  add_subdirectory("${FROM_DIRECTORY}" redislock)
else()
  find_package(redislock 1.0 REQUIRED)
endif()

if(REDISLOCK_BUILD_TESTS OR REDISLOCK_BUILD_EXAMPLES OR REDISLOCK_BUILD_CLI OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "redislock applied its top-level defaults to the project that uses it")
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE redislock::redislock redislock::testing)
