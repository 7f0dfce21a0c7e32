#include "support/program.hpp"

#include <stdexcept>
#include <utility>

namespace redislock::testing {

Program::Program(std::vector<std::string> arguments, std::vector<std::string> environment) {
  auto [ours, theirs] = detail::Socket::pair();
  input_ = std::move(ours);
  process_.emplace(detail::Launch{std::move(arguments), std::move(environment), directory_.file("output"),
                                  std::move(theirs)});
}

void Program::finish_input(std::string_view input) {
  write(input);
  input_ = {};
}

bool Program::prints(std::string_view text) const {
  return eventually([&] { return output().find(text) != std::string::npos; });
}

int Program::wait(std::chrono::nanoseconds timeout) {
  const std::optional<int> status = process_->wait(detail::Clock::now() + timeout);
  if (!status) throw std::runtime_error{"the program still runs, and has printed: " + output()};
  return *status;
}

}  // namespace redislock::testing
