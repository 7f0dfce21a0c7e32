#include <exception>
#include <variant>

#include "commands.hpp"
#include "exit_status.hpp"
#include "output.hpp"

int main(int argc, char** argv) {
  namespace cli = redislock::cli;
  try {
    const auto invocation = cli::parse_arguments({argv + 1, argv + argc});
    if (!invocation) return cli::exit_status::ok;
    return std::visit([&](const auto& request) { return cli::execute(invocation->common, request); },
                      invocation->request);
  } catch (const cli::UsageError& error) {
    cli::complain(std::string{error.what()} + " (see --help)");
    return cli::exit_status::usage;
  } catch (const redislock::Error& error) {
    cli::complain(error.what());
    return cli::exit_status::of_error(error.code());
  } catch (const std::exception& error) {
    cli::complain(error.what());
    return cli::exit_status::system_failure;
  }
}
