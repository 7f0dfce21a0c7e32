# Finds what the libraries link privately.

find_package(Threads REQUIRED)
if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED CONFIG)
endif()
if(REDISLOCK_WITH_TLS)
  find_package(OpenSSL 1.1.1 REQUIRED)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/hiredis.cmake")
if(NOT TARGET redislock::hiredis)
  message(FATAL_ERROR "redislock needs hiredis 0.14 or later (libhiredis-dev on Debian and Ubuntu)")
endif()
