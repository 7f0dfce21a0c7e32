# One source, compiled for each Asio that is installed. Asio 1.22 and Boost 1.74 have to be told that clang has the
# standard's coroutines.
find_path(REDISLOCK_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that has standalone Asio's asio.hpp")
find_path(REDISLOCK_BOOST_INCLUDE_DIR boost/asio.hpp DOC "The folder that has boost/asio.hpp")

if(REDISLOCK_ASIO_INCLUDE_DIR)
  redislock_add_gtest(asio_tests asio_test.cpp)
  target_include_directories(asio_tests SYSTEM PRIVATE "${REDISLOCK_ASIO_INCLUDE_DIR}")
  target_compile_definitions(asio_tests PRIVATE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
else()
  message(STATUS "Skipping the tests of standalone Asio: it was not found")
endif()

if(REDISLOCK_BOOST_INCLUDE_DIR)
  redislock_add_gtest(boost_asio_tests asio_test.cpp)
  target_include_directories(boost_asio_tests SYSTEM PRIVATE "${REDISLOCK_BOOST_INCLUDE_DIR}")
  target_compile_definitions(boost_asio_tests
    PRIVATE REDISLOCK_USE_BOOST_ASIO BOOST_ASIO_HAS_CO_AWAIT=1 BOOST_ASIO_HAS_STD_COROUTINE=1)
else()
  message(STATUS "Skipping the tests of Boost.Asio: it was not found")
endif()
