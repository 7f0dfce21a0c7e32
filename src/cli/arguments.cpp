#include "arguments.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <redislock/display.hpp>
#include <redislock/error.hpp>
#include <redislock/parse_duration.hpp>
#include <utility>

#include "help.hpp"

namespace redislock::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) { throw UsageError{message}; }

enum class Least { zero, millisecond };

Duration to_duration(const std::string& flag, const std::string& text, Least least) {
  Duration span;
  try {
    span = ::strcasecmp(text.c_str(), "forever") == 0 ? forever : parse_duration(text);
  } catch (const Error& error) {
    refuse(fmt::format("{}: {}", flag, error.what()));
  }
  if (least == Least::millisecond && span < std::chrono::milliseconds{1}) {
    refuse(flag + " must be at least 1ms");
  }
  return span;
}

/// `Target` is a `Duration`, or an optional one.
template <class Target>
CLI::Option* add_duration(CLI::App& app, const std::string& flag, Target& target, Least least,
                          const std::string& description) {
  const auto store = [&target, flag, least](const std::string& text) {
    target = to_duration(flag, text, least);
  };
  return app.add_option_function<std::string>(flag, store, description)->type_name("DURATION");
}

/// Decimal only: CLI11 would read 010 as eight.
template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& flag, Target& target,
                       const std::string& description) {
  const auto store = [&target, flag](const std::string& text) {
    std::int64_t count = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, count).ptr != end || count < 1) {
      refuse(fmt::format("{} takes a whole number from 1 up, not '{}'", flag, printable(text)));
    }
    target = count;
  };
  return app.add_option_function<std::string>(flag, store, description)->type_name("N");
}

void add_name(CLI::App& app, std::string& name) {
  app.add_option("NAME,--name", name, "The lock's name. Write --name=-x for one that starts with a dash")
      ->type_name("");
}

void require_name(const std::string& name) {
  if (name.empty()) refuse("the lock's NAME is missing");
}

void add_pattern(CLI::App& app, std::string& pattern) {
  app.add_option("PATTERN", pattern, "A glob, such as 'order:*'. All locks by default")->type_name("");
}

class Parser {
 public:
  Parser() {
    app_.footer(help::overview);
    app_.set_version_flag("--version", "redislock " REDISLOCK_VERSION);
    app_.require_subcommand(0, 1);
    add_url(app_);
    add_json(app_);
    add_run();
    add_pattern(add_reporter("list", "List locks, with their holders and queues", help::list, list_),
                list_.pattern);
    add_name(add_reporter("show", "Show who holds a lock, and who waits for it", help::show, show_),
             show_.name);
    add_top();
    add_unlock();
    add_reporter("doctor", "Check a server, and say what to change", help::doctor, doctor_);
  }

  std::optional<Invocation> parse(std::vector<std::string> words) {
    take_command(words);
    std::reverse(words.begin(), words.end());  // as CLI11 wants them
    try {
      app_.parse(std::vector{words});
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      // CLI11 quotes what it does not expect, and a URL may have a password.
      const auto is_leaked_url = [&](const std::string& word) {
        return word.find("://") != word.npos && std::string_view{error.what()}.find(word) != word.npos;
      };
      if (std::ranges::any_of(words, is_leaked_url))
        refuse("a URL was not expected there; put --url before it");
      refuse(printable(error.what()) +
             (is_run_ && run_.command.empty() ? "; put -- before the command" : ""));
    }
    if (app_.get_subcommands().empty()) refuse("say what to do: run, list, show, top, unlock or doctor");
    if (invocation_.common.url.empty()) invocation_.common.url = url_from_environment();
    return std::move(invocation_);
  }

 private:
  /// The command's words must not pass through CLI11, which would take "[a,b]" for two.
  void take_command(std::vector<std::string>& words) {
    const auto subcommand = std::find_if(words.begin(), words.end(), [this](const std::string& word) {
      return !app_.get_subcommands([&](const CLI::App* app) { return app->get_name() == word; }).empty();
    });
    is_run_ = subcommand != words.end() && *subcommand == "run";
    const auto dashes = std::find(subcommand, words.end(), "--");
    if (!is_run_ || dashes == words.end()) return;
    run_.command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  static std::string url_from_environment() {
    const char* url = std::getenv("REDISLOCK_URL");
    if (url == nullptr || *url == '\0') refuse("name a server, with --url or in REDISLOCK_URL");
    return url;
  }

  void add_url(CLI::App& app) {
    const auto store = [this](const std::string& url) {
      // An unset shell variable must not send the command to the server of REDISLOCK_URL.
      if (url.empty()) refuse("--url is empty");
      invocation_.common.url = url;
    };
    app.add_option_function<std::string>("--url", store, "The server. By default, $REDISLOCK_URL")
        ->type_name("URL");
  }

  void add_json(CLI::App& app) {
    app.add_flag_callback(
        "--json", [this] { invocation_.common.format = Format::json; }, "Print JSON");
  }

  template <class Request>
  CLI::App& add_subcommand(const char* name, const char* description, const char* footer,
                           const Request& request) {
    CLI::App& app = *app_.add_subcommand(name, description);
    app.footer(footer);
    app.callback([this, &request] {
      complete(request);
      invocation_.request = request;
    });
    add_url(app);
    return app;
  }

  template <class Request>
  CLI::App& add_reporter(const char* name, const char* description, const char* footer,
                         const Request& request) {
    CLI::App& app = add_subcommand(name, description, footer, request);
    add_json(app);
    return app;
  }

  void add_run() {
    CLI::App& app =
        add_subcommand("run", "Run a command while holding a lock: run NAME -- COMMAND...", help::run, run_);
    add_name(app, run_.name);
    add_duration(app, "--wait", run_.wait, Least::zero, "How long to wait for the lock: 0s to forever (10s)");
    add_duration(app, "--lease", run_.options.lease, Least::millisecond,
                 "How long the lock outlasts a crash. It is renewed while the command runs (30s)");
    add_duration(app, "--max-hold", run_.options.max_hold, Least::millisecond,
                 "Stop the command after this long");
    add_duration(app, "--grace", run_.grace, Least::zero, "From SIGTERM to SIGKILL when it is stopped (2s)");
    app.add_option("--label", run_.options.label, "Shown beside the holder. By default, the program's name");

    add_side(app, "--shared", Run::Side::read, "Take the read side of a read/write lock");
    add_side(app, "--exclusive", Run::Side::write, "Take the write side of a read/write lock");
    CLI::Option* semaphore = add_count(app, "--semaphore", run_.semaphore, "Let this many run at once");
    add_count(app, "--permits", run_.permits, "Count as this many of them (1)")->needs(semaphore);
    add_duration(app, "--once-per", run_.once_per, Least::millisecond,
                 "Do nothing if the command has succeeded in this period of the clock");
  }

  void add_side(CLI::App& app, const char* flag, Run::Side side, const char* description) {
    const auto store = [this, side] {
      run_.side = side;
      ++sides_named_;
    };
    app.add_flag_callback(flag, store, description);
  }

  void add_top() {
    CLI::App& app = add_reporter("top", "Watch the longest holds and queues", help::top, top_);
    add_pattern(app, top_.pattern);
    add_duration(app, "--interval", top_.interval, Least::millisecond, "Between two updates (1s)");
    add_count(app, "--count", top_.count, "End after this many updates");
    add_count(app, "--rows", top_.rows, "How many holds to show, and how many queues (8)");
  }

  void add_unlock() {
    CLI::App& app = add_reporter("unlock", "Evict the holders of a lock", help::unlock, unlock_);
    add_name(app, unlock_.name);
    app.add_flag_callback(
        "--force", [this] { forced_ = true; }, "Required: the holders may still be at work");
  }

  void complete(const auto& /*request*/) {}

  void complete(const Show& /*request*/) { require_name(show_.name); }

  void complete(const Run& /*request*/) {
    require_name(run_.name);
    if (sides_named_ + run_.semaphore.has_value() + run_.once_per.has_value() > 1) {
      refuse("--shared, --exclusive, --semaphore and --once-per exclude each other");
    }
    if (run_.command.empty()) refuse("there is no command to run: redislock run NAME -- COMMAND...");
    if (invocation_.common.format == Format::json) {
      refuse("run has no output of its own, so it takes no --json");
    }
    // Without the arguments, which may be secret.
    const std::string program = std::filesystem::path{run_.command[0]}.filename();
    if (run_.options.label.empty()) run_.options.label = printable(program.substr(0, 60));
  }

  void complete(const Unlock& /*request*/) {
    require_name(unlock_.name);
    if (!forced_) refuse("unlock needs --force, as it takes the lock from holders that may still be at work");
  }

  CLI::App app_{"Distributed locks on Redis.", "redislock"};
  Invocation invocation_;
  Run run_;
  List list_;
  Show show_;
  Top top_;
  Unlock unlock_;
  Doctor doctor_;
  int sides_named_{0};
  bool is_run_{false};
  bool forced_{false};
};

}  // namespace

std::optional<Invocation> parse_arguments(std::vector<std::string> words) {
  return Parser{}.parse(std::move(words));
}

}  // namespace redislock::cli
