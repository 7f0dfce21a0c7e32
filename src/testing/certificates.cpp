#include <redislock/testing.hpp>
#include <stdexcept>

#include "testing/deployment.hpp"
#include "testing/process.hpp"

namespace redislock::testing {
namespace {

void openssl(const detail::TempDir& directory, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "openssl");
  detail::Process process{{.arguments = std::move(arguments), .log_file = directory.file("openssl.log")}};
  if (process.wait(detail::Clock::now() + detail::patience) != 0) {
    throw std::runtime_error{"openssl failed:\n" + directory.read("openssl.log")};
  }
}

/// Makes `role`.key and `role`.crt, with the extensions in the section of that name. Elliptic curve keys take
/// a millisecond to generate, where RSA keys take hundreds.
void make_certificate(const detail::TempDir& directory, const std::string& role, int serial) {
  const std::string config = directory.file("openssl.cnf");
  const std::string request = directory.file(role + ".csr");
  openssl(directory,
          {"req", "-new", "-config", config, "-subj", "/CN=redislock test " + role, "-nodes", "-newkey", "ec",
           "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", directory.file(role + ".key"), "-out", request});

  std::vector<std::string> sign{"x509", "-req", "-in", request, "-out", directory.file(role + ".crt")};
  sign.insert(sign.end(), {"-days", "30", "-set_serial", std::to_string(serial)});
  sign.insert(sign.end(), {"-extfile", config, "-extensions", role});
  if (role == "ca") {
    sign.insert(sign.end(), {"-signkey", directory.file("ca.key")});
  } else {
    sign.insert(sign.end(), {"-CA", directory.file("ca.crt"), "-CAkey", directory.file("ca.key")});
  }
  openssl(directory, std::move(sign));
}

}  // namespace

Certificates::Certificates() : directory_{std::make_shared<detail::TempDir>()} {
  issue("DNS:localhost,IP:127.0.0.1,IP:::1");
}

Certificates::Certificates(std::string_view host_name) : directory_{std::make_shared<detail::TempDir>()} {
  issue("DNS:" + std::string{host_name});
}

// The server certificate names no purpose, since replicas and cluster peers also present it as clients.
void Certificates::issue(const std::string& alternative_names) const {
  directory_->write("openssl.cnf",
                    "[req]\ndistinguished_name = subject\n[subject]\n"
                    "[ca]\nbasicConstraints = critical,CA:TRUE\nkeyUsage = keyCertSign\n"
                    "[client]\nextendedKeyUsage = clientAuth\n"
                    "[server]\nsubjectAltName = " +
                        alternative_names + "\n");
  int serial = 0;
  for (const char* role : {"ca", "server", "client"}) make_certificate(*directory_, role, ++serial);
}

std::string Certificates::ca_file() const { return directory_->file("ca.crt"); }
std::string Certificates::server_cert_file() const { return directory_->file("server.crt"); }
std::string Certificates::server_key_file() const { return directory_->file("server.key"); }
std::string Certificates::client_cert_file() const { return directory_->file("client.crt"); }
std::string Certificates::client_key_file() const { return directory_->file("client.key"); }

}  // namespace redislock::testing
