#pragma once

// The subcommands. Each returns its exit status, or throws.

#include "arguments.hpp"

namespace redislock::cli {

int execute(const Common& common, const Run& request);
int execute(const Common& common, const List& request);
int execute(const Common& common, const Show& request);
int execute(const Common& common, const Top& request);
int execute(const Common& common, const Unlock& request);
int execute(const Common& common, const Doctor& request);

}  // namespace redislock::cli
