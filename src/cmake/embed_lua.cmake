# Writes the header that embeds the Lua scripts:
#
#   cmake -DLUA_DIR=<dir> -DNAMES=<name,name,...> -DOUTPUT=<header> -P embed_lua.cmake
#
# Redis has no `require`, so a line `local x = require("lib.y")` is replaced by the text of lib/y.lua, once per
# script and after the libraries that it requires itself.
#
# Lua text is only ever held in quoted strings: in a CMake list its semicolons and brackets would be syntax.
cmake_minimum_required(VERSION 3.22)

set(require_line "\nlocal ([A-Za-z0-9_]+) = require\\(\"lib\\.([A-Za-z0-9_]+)\"\\)[^\n]*")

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

# Cuts `text_var` at its first require line: sets `before`, `variable` and `library`, and leaves the remainder.
function(cut_at_require text_var)
  string(REGEX MATCH "${require_line}" line "${${text_var}}")
  set(variable "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(library "${CMAKE_MATCH_2}" PARENT_SCOPE)
  string(FIND "${${text_var}}" "${line}" start)
  string(LENGTH "${line}" length)
  math(EXPR end "${start} + ${length}")
  string(SUBSTRING "${${text_var}}" 0 ${start} before)
  string(SUBSTRING "${${text_var}}" ${end} -1 after)
  set(before "${before}" PARENT_SCOPE)
  set(${text_var} "${after}" PARENT_SCOPE)
endfunction()

# Appends a library to `source` unless `script` has it already. `requirers` lists the libraries that led here.
function(append_library script name local requirers)
  if(name IN_LIST requirers)
    message(FATAL_ERROR "${script}.lua: lib.${name} requires itself through ${requirers}")
  endif()
  get_property(bound GLOBAL PROPERTY "${script}/${name}")
  if(DEFINED bound)
    if(NOT bound STREQUAL local)
      message(FATAL_ERROR "${script}.lua: lib.${name} is bound to both '${bound}' and '${local}'")
    endif()
    return()
  endif()
  set_property(GLOBAL PROPERTY "${script}/${name}" "${local}")

  read_code("${LUA_DIR}/lib/${name}.lua" rest)
  list(APPEND requirers "${name}")
  set(body "")
  while(rest MATCHES "${require_line}")
    cut_at_require(rest)
    string(APPEND body "${before}")
    append_library("${script}" "${library}" "${variable}" "${requirers}")
  endwhile()
  set(source "${source}\nlocal ${local} = (function()${body}${rest}\nend)()" PARENT_SCOPE)
endfunction()

function(script_source script out)
  read_code("${LUA_DIR}/${script}.lua" rest)
  set(source "")
  while(rest MATCHES "${require_line}")
    cut_at_require(rest)
    string(APPEND source "${before}")
    append_library("${script}" "${library}" "${variable}" "")
  endwhile()
  string(STRIP "${source}${rest}" source)
  if(source MATCHES "[^A-Za-z0-9_.]require *[(\"']")
    message(FATAL_ERROR "${script}.lua: a require must be a line of the form: local x = require(\"lib.y\")")
  endif()
  set(${out} "${source}" PARENT_SCOPE)
endfunction()

set(header "// Generated from lua/ by embed_lua.cmake.\n#pragma once\n\n#include \"net/script.hpp\"\n\n")
string(APPEND header "namespace redislock::scripts {\n\n")
string(REPLACE "," ";" names "${NAMES}")
foreach(script IN LISTS names)
  script_source("${script}" text)
  string(SHA1 sha1 "${text}")
  string(APPEND header "inline constexpr net::Script ${script}{\"${script}\", R\"lua(${text})lua\", \"${sha1}\"};\n\n")
endforeach()
file(WRITE "${OUTPUT}" "${header}}  // namespace redislock::scripts\n")
