# One source, compiled for each Asio that is installed.
find_path(REDISLOCK_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that has standalone Asio's asio.hpp")
find_path(REDISLOCK_BOOST_INCLUDE_DIR boost/asio.hpp DOC "The folder that has boost/asio.hpp")

if(REDISLOCK_ASIO_INCLUDE_DIR)
  redislock_add_gtest(asio_tests asio_test.cpp)
  target_include_directories(asio_tests SYSTEM PRIVATE "${REDISLOCK_ASIO_INCLUDE_DIR}")
else()
  message(STATUS "Skipping the tests of standalone Asio: it was not found")
endif()

if(REDISLOCK_BOOST_INCLUDE_DIR)
  redislock_add_gtest(boost_asio_tests asio_test.cpp)
  target_include_directories(boost_asio_tests SYSTEM PRIVATE "${REDISLOCK_BOOST_INCLUDE_DIR}")
  target_compile_definitions(boost_asio_tests PRIVATE REDISLOCK_USE_BOOST_ASIO)
else()
  message(STATUS "Skipping the tests of Boost.Asio: it was not found")
endif()
