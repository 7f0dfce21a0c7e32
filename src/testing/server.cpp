#include <atomic>
#include <csignal>
#include <cstdlib>
#include <redislock/testing.hpp>
#include <stdexcept>

#include "testing/deployment.hpp"
#include "testing/process.hpp"
#include "testing/resp.hpp"

namespace redislock::testing {
namespace {

using detail::Clock;
using detail::Frame;
using detail::Socket;

std::string server_program() {
  const char* chosen = std::getenv("REDISLOCK_REDIS_SERVER");
  return chosen != nullptr && *chosen != '\0' ? chosen : "redis-server";
}

/// A line of a configuration file. The value may hold any bytes.
std::string setting(const std::string& name, std::string_view value) {
  std::string line = name + " \"";
  for (const char c : detail::percent_encoded(value)) line += c == '%' ? "\\x" : std::string{c};
  return line + "\"\n";
}

std::string listener_settings(const ServerOptions& options, std::uint16_t port) {
  // A proxy reaches even an IPv6 server over IPv4.
  std::string text = options.transport == Transport::ipv6 ? "bind ::1 127.0.0.1\n" : "bind 127.0.0.1\n";
  if (!options.tls) return text + setting("port", std::to_string(port));
  return text + "port 0\ntls-replication yes\ntls-cluster yes\n" + setting("tls-port", std::to_string(port)) +
         setting("tls-ca-cert-file", options.tls->ca_file()) +
         setting("tls-cert-file", options.tls->server_cert_file()) +
         setting("tls-key-file", options.tls->server_key_file()) +
         setting("tls-auth-clients",
                 options.client_certificate == ClientCertificate::required ? "yes" : "no");
}

/// The replies, or nothing if the server is not there or does not answer in time. A sentinel that gives a
/// server a new role also has it hang up on all its clients, so that is worth another try.
std::optional<std::vector<Reply>> exchange(const std::string& path, const std::vector<Command>& commands,
                                           int tries = 3) {
  std::string bytes;
  for (const Command& command : commands) bytes += detail::encode_command(command);
  const Socket socket = Socket::connect(path);
  if (!socket) return std::nullopt;
  const auto again = [&] { return tries > 1 ? exchange(path, commands, tries - 1) : std::nullopt; };
  if (!socket.write(bytes)) return again();

  const auto deadline = Clock::now() + detail::patience;
  std::vector<Reply> replies;
  std::string input;
  for (std::size_t used = 0; replies.size() < commands.size();) {
    Frame frame = detail::parse_frame(std::string_view{input}.substr(used));
    if (frame.status == Frame::Status::complete) {
      used += frame.size;
      replies.push_back(std::move(frame.value));
    } else if (const Socket::Read read = socket.read(input, deadline); read != Socket::Read::data) {
      return read == Socket::Read::closed && input.empty() ? again() : std::nullopt;
    }
  }
  return replies;
}

}  // namespace

class Server::Impl {
 public:
  explicit Impl(ServerOptions chosen) : options{std::move(chosen)} {
    // A replica that was synced from disk is online at once. After a diskless sync it takes up to a second.
    std::string config = "save \"\"\nhz 100\nrepl-diskless-sync no\nrepl-diskless-sync-delay 0\n";
    config += setting("dir", directory.path()) + setting("unixsocket", socket_path());
    config += listener_settings(options, port.number());
    if (!options.password.empty()) {
      config += setting("requirepass", options.password) + setting("masterauth", options.password);
    }
    if (options.replica_of) config += "replicaof 127.0.0.1 " + std::to_string(*options.replica_of) + "\n";
    directory.write("redis.conf", config);
    start();
  }

  std::string socket_path() const { return directory.file("redis.sock"); }

  void start() {
    std::vector<std::string> arguments{server_program(), directory.file("redis.conf")};
    arguments.insert(arguments.end(), options.arguments.begin(), options.arguments.end());
    process.emplace(detail::Launch{.arguments = std::move(arguments),
                                   .environment = options.environment,
                                   .log_file = directory.file("redis.log")});
    // Only this very process can answer on its socket, which is not true of its port.
    detail::await("redis-server to start", [&] {
      if (process->wait(Clock::now())) {
        throw std::runtime_error{server_program() + " exited on start:\n" + directory.read("redis.log")};
      }
      const auto replies = pipeline({{"PING"}});
      return replies && !replies->front().text.starts_with("LOADING");
    });
    pid = process->pid();
    state = State::running;
  }

  void kill() {
    state = State::stopped;
    pid = 0;
    process->kill();
  }

  std::optional<std::vector<Reply>> pipeline(std::vector<Command> commands) const {
    if (options.password.empty()) return exchange(socket_path(), commands);
    commands.insert(commands.begin(), Command{"AUTH", options.password});
    auto replies = exchange(socket_path(), commands);
    if (replies) replies->erase(replies->begin());
    return replies;
  }

  const ServerOptions options;
  const detail::TempDir directory;
  const detail::Port port;
  std::optional<detail::Process> process;
  std::atomic<pid_t> pid = 0;
  std::atomic<State> state = State::stopped;
};

Server::Server() : Server{ServerOptions{}} {}

Server::Server(ServerOptions options) : impl_{std::make_unique<Impl>(std::move(options))} {
  if (impl_->options.replica_of) await_sync();
}

Server::~Server() = default;

std::string Server::url() const {
  const ServerOptions& options = impl_->options;
  if (options.transport != Transport::unix_socket) return detail::make_url(options, "", address());
  const std::string login =
      options.password.empty() ? "" : ":" + detail::percent_encoded(options.password) + "@";
  return "unix://" + login + socket_path();
}

std::string Server::url_via(std::uint16_t port) const {
  return detail::make_url(impl_->options, "", "127.0.0.1:" + std::to_string(port));
}

std::string Server::address() const {
  return (impl_->options.transport == Transport::ipv6 ? "[::1]:" : "127.0.0.1:") + std::to_string(port());
}

std::uint16_t Server::port() const { return impl_->port.number(); }
std::string Server::socket_path() const { return impl_->socket_path(); }
pid_t Server::pid() const { return impl_->pid; }
Server::State Server::state() const { return impl_->state; }

Reply Server::command(const Command& command) const { return std::move(pipeline({command}).front()); }

std::vector<Reply> Server::pipeline(const std::vector<Command>& commands) const {
  auto replies = impl_->pipeline(commands);
  if (!replies) throw std::runtime_error{"no answer from the test server at " + address()};
  return std::move(*replies);
}

std::string Server::info(std::string_view field) const {
  return detail::field_of(detail::must(*this, {"INFO", "all"}).text, field);
}

void Server::stop() {
  impl_->state = State::stopped;
  impl_->process->signal(SIGTERM);
  impl_->process->signal(SIGCONT);
  const auto status = impl_->process->wait(Clock::now() + detail::patience);
  impl_->kill();
  if (!status) throw std::runtime_error{"timed out waiting for " + address() + " to shut down"};
}

void Server::kill() { impl_->kill(); }

void Server::restart() {
  impl_->kill();
  impl_->start();
}

void Server::pause() {
  if (state() != State::running) return;
  impl_->state = State::paused;
  impl_->process->pause();
}

void Server::resume() {
  if (state() != State::paused) return;
  impl_->process->signal(SIGCONT);
  impl_->state = State::running;
}

void Server::await_sync() const {
  detail::await(address() + " to sync with its primary", [&] { return info("master_link_status") == "up"; });
}

}  // namespace redislock::testing
