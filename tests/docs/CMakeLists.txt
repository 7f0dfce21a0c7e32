# Compiles every cpp block of README.md and docs/*.md, as the target docs_snippets, and checks their links.
#
# A block that starts with #include is a file of its own. Any other is the body of a function that sees prelude.hpp.
# Errors name the line of the page.

add_test(NAME Docs.LinksResolve
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_links.cmake")

set(broken "${CMAKE_CURRENT_BINARY_DIR}/broken")
file(WRITE "${broken}/README.md" "# Here\n[a](#here) [b](gone.md) [c](#there)\n")
file(WRITE "${broken}/docs/orphan.md" "[a](../README.md#here)\n")
add_test(NAME Docs.BrokenLinksAreReported
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${broken}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_links.cmake")
set_tests_properties(Docs.BrokenLinksAreReported PROPERTIES
  PASS_REGULAR_EXPRESSION "no file for gone.md.*no heading for #there.*no link to docs/orphan.md"
  FAIL_REGULAR_EXPRESSION "#here")

# The snippets never run, so a sanitizer would find nothing in them.
if(REDISLOCK_SANITIZE)
  return()
endif()

# Leaves an unchanged source alone, so that a change of prose compiles nothing.
macro(add_snippet_source name variable)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  file(WRITE "${source}.new" "${${variable}}")
  file(COPY_FILE "${source}.new" "${source}" ONLY_IF_DIFFERENT)
  list(APPEND sources "${source}")
endmacro()

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(sources "")
set(functions "#include \"prelude.hpp\"\n")
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  file(READ "${page}" rest)
  set(line 1)
  while(rest MATCHES "```(cpp|c\\+\\+)\n")
    string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
    string(LENGTH "${CMAKE_MATCH_0}" fence_length)
    math(EXPR start "${start} + ${fence_length}")
    string(SUBSTRING "${rest}" 0 ${start} skipped)
    string(SUBSTRING "${rest}" ${start} -1 rest)

    string(REGEX REPLACE "[^\n]" "" newlines "${skipped}")
    string(LENGTH "${newlines}" newline_count)
    math(EXPR line "${line} + ${newline_count}")
    string(MAKE_C_IDENTIFIER "${stem}_${line}" name)

    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} block)
    set(located "#line ${line} \"${page}\"\n${block}")
    if(block MATCHES "^ *#include")
      add_snippet_source(${name} located)
    else()
      string(APPEND functions "\nvoid ${name}() {\n${located}}\n")
    endif()
  endwhile()
endforeach()
add_snippet_source(statements functions)

add_library(docs_snippets OBJECT ${sources})
redislock_configure_target(docs_snippets)
set_target_properties(docs_snippets PROPERTIES UNITY_BUILD OFF)
target_include_directories(docs_snippets PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(docs_snippets PRIVATE
  -O0 -Wno-unused-variable -Wno-unused-but-set-variable -Wno-unused-parameter -Wno-unused-function)
target_link_libraries(docs_snippets PRIVATE redislock::redislock redislock::testing GTest::gtest)
