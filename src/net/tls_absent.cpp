#include "net/tls.hpp"

namespace redislock::net {

Result<std::unique_ptr<TlsContext>> TlsContext::load(const TlsOptions&) {
  return Failure{Errc::tls,
                 "rediss:// needs TLS, and this redislock was built without it; install OpenSSL and "
                 "configure with -DREDISLOCK_WITH_TLS=ON"};
}

}  // namespace redislock::net
