#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "session.hpp"

namespace redislock {

/// Hands `visit` the names that match the glob `pattern` and have a key on any primary, a batch at a time. A
/// name may come twice. It uses connections of its own, so that it holds up no lock. Throws `Error`.
void scan_names(const Core& core, std::string_view pattern,
                const std::function<void(std::vector<std::string>)>& visit);

}  // namespace redislock
