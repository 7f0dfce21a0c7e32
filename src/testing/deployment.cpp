#include "testing/deployment.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <thread>

namespace redislock::testing::detail {

void await(std::string_view what, const std::function<bool()>& done) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 1ms; !done(); pause = std::min(pause + 1ms, 25ms)) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error{"timed out waiting for " + std::string{what}};
    }
    std::this_thread::sleep_for(pause);
  }
}

Reply must(const Server& server, const Command& command) {
  Reply reply = server.command(command);
  if (reply.type == Reply::Type::error) {
    throw std::runtime_error{command.front() + " failed on " + server.address() + ": " + reply.text};
  }
  return reply;
}

std::string field_of(const std::string& lines, std::string_view field) {
  const std::string label = "\n" + std::string{field} + ":";
  const std::size_t found = ("\n" + lines).find(label);
  if (found == std::string::npos) return {};
  const std::size_t start = found + label.size() - 1;
  return lines.substr(start, lines.find('\r', start) - start);
}

std::vector<Server*> running(std::deque<Server>& servers) {
  std::vector<Server*> found;
  for (Server& server : servers) {
    if (server.state() == Server::State::running) found.push_back(&server);
  }
  if (found.empty()) throw std::runtime_error{"none is running of " + addresses(servers)};
  return found;
}

Server& with_port(std::deque<Server>& servers, std::int64_t port) {
  for (Server& server : servers) {
    if (server.port() == port) return server;
  }
  throw std::runtime_error{"port " + std::to_string(port) + " is none of " + addresses(servers)};
}

std::string addresses(const std::deque<Server>& servers) {
  std::string list;
  for (const Server& server : servers) list += (list.empty() ? "" : ",") + server.address();
  return list;
}

std::string percent_encoded(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || std::string_view{"-._~"}.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += {'%', digits[byte / 16], digits[byte % 16]};
    }
  }
  return encoded;
}

std::string make_url(const ServerOptions& options, std::string_view topology, std::string_view location) {
  std::string url = options.tls ? "rediss" : "redis";
  url.append(topology).append("://");
  if (!options.password.empty()) url += ":" + percent_encoded(options.password) + "@";
  url += location;
  if (!options.tls) return url;

  url += "?ca_file=" + percent_encoded(options.tls->ca_file());
  if (options.client_certificate == ClientCertificate::required) {
    url += "&cert_file=" + percent_encoded(options.tls->client_cert_file());
    url += "&key_file=" + percent_encoded(options.tls->client_key_file());
  }
  return url;
}

}  // namespace redislock::testing::detail
