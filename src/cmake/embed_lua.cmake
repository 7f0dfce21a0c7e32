# Writes the header that embeds the Lua scripts:
#
#   cmake -DLUA_DIR=<dir> -DNAMES=<name,name,...> -DOUTPUT=<header> -P embed_lua.cmake
#
# Redis has no `require`, and makes a script's closures and tables anew for each call, which can cost more than its
# commands. So the text of each lib/x.lua goes just before the script's first `local x = require(...)`, and:
#
# - Functions that the script never names are left out.
# - A library that is required only inside functions is run on first use.
# - Any other does without its table: `x.f` becomes the local `x_f`.
#
# lua/lib/each.lua explains the names of keys.
#
# Lua text is only ever held in quoted strings: in a CMake list its semicolons and brackets would be syntax.
cmake_minimum_required(VERSION 3.22)

set(require_call "require\\(\"lib\\.([a-z_]+)\"\\)")
set(require_line "\nlocal [a-z_]+ = ${require_call}")

# Reads a file without its whole-line comments and empty lines. Each line comes after a newline.
function(read_code path out)
  file(READ "${path}" text)
  if(text MATCHES "--\\[=*\\[")
    message(FATAL_ERROR "${path}: block comments cannot be embedded; start each line with --")
  endif()
  string(REGEX REPLACE "\n[ \t]*--[^\n]*" "" text "\n${text}")
  string(REGEX REPLACE "\n+" "\n" text "${text}")
  string(REGEX REPLACE "\n$" "" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# Sets `out` to the libraries that `code` reaches through lines that match `pattern`, each after those that it requires.
function(list_libraries code pattern out)
  set(found "")
  string(REGEX MATCHALL "${pattern}" calls "${code}")
  foreach(call IN LISTS calls)
    string(REGEX REPLACE "${pattern}" "\\1" name "${call}")
    read_code("${LUA_DIR}/lib/${name}.lua" body)
    list_libraries("${body}" "${pattern}" beneath)
    list(APPEND found ${beneath} "${name}")
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${out} "${found}" PARENT_SCOPE)
endfunction()

# Removes each top-level function whose name occurs only in its definition.
function(drop_unused source out)
  string(REGEX MATCHALL "\n(local )?function [a-z_.]+" definitions "${source}")
  list(REVERSE definitions)
  foreach(definition IN LISTS definitions)
    string(REGEX REPLACE ".* " "" name "${definition}")
    string(REPLACE "." "(\\(\\))?\\." pattern "${name}")
    string(REGEX MATCHALL "${pattern}[^a-z_]" uses "${source}")
    list(LENGTH uses count)
    if(count EQUAL 1)
      string(FIND "${source}" "${definition}(" start)
      string(SUBSTRING "${source}" ${start} -1 rest)
      string(FIND "${rest}" "\nend\n" length)
      string(SUBSTRING "${rest}" 0 ${length} text)
      string(REPLACE "${text}\nend" "" source "${source}")
    endif()
  endforeach()
  set(${out} "${source}" PARENT_SCOPE)
endfunction()

# Turns the members of the library `name`, and all uses of them, into locals.
function(dissolve name source out)
  string(REGEX REPLACE "\n *local ${name} = (require\\(\"lib\\.${name}\"\\)|{})" "" source "${source}")
  string(REPLACE "\nreturn ${name}\n" "\n" source "${source}")
  string(REPLACE "require(\"lib.${name}\")" "${name}" source "${source}")
  string(REGEX REPLACE "\n((function )?${name}\\.)" "\nlocal \\1" source "${source}")
  string(REGEX REPLACE "([^a-z_.]${name})\\.([a-z])" "\\1_\\2" source "${source}")
  set(${out} "${source}" PARENT_SCOPE)
endfunction()

function(script_source script out)
  read_code("${LUA_DIR}/${script}.lua" code)
  list_libraries("${code}" "${require_call}" libraries)
  list_libraries("${code}" "${require_line}" certain)
  set(loaders "")
  foreach(name IN LISTS libraries)
    read_code("${LUA_DIR}/lib/${name}.lua" body)
    if(name IN_LIST certain)
      string(APPEND loaders "${body}")
    else()
      string(APPEND loaders "\nlocal lib_${name}\nlocal function require_${name}()"
        "\nif lib_${name} then return lib_${name} end${body}\nend")
      string(REPLACE "\nreturn ${name}\nend" "\nlib_${name} = ${name}\nreturn lib_${name}\nend" loaders "${loaders}")
    endif()
  endforeach()

  string(REGEX MATCH "${require_line}" first "${code}")
  string(FIND "${code}" "${first}" start)
  string(SUBSTRING "${code}" 0 ${start} before)
  string(SUBSTRING "${code}" ${start} -1 after)
  set(source "${before}${loaders}${after}")
  foreach(name IN LISTS certain)
    dissolve(${name} "${source}" source)
  endforeach()
  string(REGEX REPLACE "${require_call}" "require_\\1()" source "${source}")
  drop_unused("${source}" source)
  string(REPLACE "LOCK_KEY" "KEYS[1]" source "${source}")
  string(REGEX REPLACE "(QUEUE|COUNTER)_KEY" "KEYS[2]" source "${source}")
  string(STRIP "${source}" source)
  set(${out} "${source}" PARENT_SCOPE)
endfunction()

set(header "// Generated from lua/ by embed_lua.cmake.\n#pragma once\n\n#include <array>\n\n#include \"net/script.hpp\"\n\n")
string(APPEND header "namespace redislock::scripts {\n\n")
string(REPLACE "," ";" names "${NAMES}")
foreach(script IN LISTS names)
  script_source("${script}" text)
  string(SHA1 sha1 "${text}")
  string(APPEND header "inline constexpr net::Script ${script}{\"${script}\", R\"lua(${text})lua\", \"${sha1}\"};\n\n")
endforeach()
string(APPEND header "inline constexpr std::array all{${NAMES}};\n\n")
file(WRITE "${OUTPUT}" "${header}}  // namespace redislock::scripts\n")
