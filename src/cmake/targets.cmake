# redislock_configure_target(<target>)
#
# Applies the project's language level, warnings, REDISLOCK_WERROR and REDISLOCK_SANITIZE to one of its own targets.
function(redislock_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)

  # Option structs are meant to be filled by designated initializers that name only some fields.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor -Woverloaded-virtual
    -Wimplicit-fallthrough -Wno-missing-field-initializers)
  # GCC 12 reports overlapping copies inside its own std::string (GCC bug 105329), and in a unity build the
  # linkage of the frames that it makes for coroutines.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-subobject-linkage)
  endif()
  if(REDISLOCK_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()

  if(REDISLOCK_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${REDISLOCK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # Clang 14 cannot assemble a coroutine with this check.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
      target_compile_options(${target} PRIVATE -fno-sanitize=function)
    endif()
    target_link_options(${target} PUBLIC -fsanitize=${REDISLOCK_SANITIZE})
  endif()
endfunction()
