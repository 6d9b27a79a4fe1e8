#include "net/tls/certificates.h"

#include <openssl/ssl.h>

#include "base/os/files.h"
#include "base/os/system.h"
#include "net/tls/openssl.h"

namespace berth {
namespace {

constexpr Duration kIssuedLifetime = std::chrono::hours(24 * 90);
constexpr Duration kRereadInterval = std::chrono::seconds(1);

Result<std::shared_ptr<SSL_CTX>> ContextFor(const KeyPair& pair) {
  const std::vector<Certificate> chain = ReadCertificates(pair.certificates);
  const CryptoKey key = ReadKey(pair.key);
  if (chain.empty()) return Invalid("the first holds no certificate in PEM");
  if (key == nullptr) return Invalid("the second holds no key in PEM that has no passphrase");
  if (X509_check_private_key(chain[0].get(), key.get()) != 1)
    return Invalid("the key is not that of the certificate: {}", TakeOpensslError());
  auto context = MakeTlsContext();
  bool good = SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
              SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (size_t at = 1; at < chain.size(); ++at)
    good = good && SSL_CTX_add1_chain_cert(context.get(), chain[at].get()) == 1;
  if (!good) return Invalid("{}", TakeOpensslError());
  return context;
}

}  // namespace

Result<std::shared_ptr<Certificates>> Certificates::Load(Settings settings) {
  std::shared_ptr<Certificates> certificates(new Certificates(std::move(settings)));
  RETURN_IF_ERROR(certificates->Refresh());
  return certificates;
}

std::shared_ptr<const Certificates::Current> Certificates::current() {
  const std::lock_guard lock(mutex_);
  if (SteadyNow() - read_at_ < kRereadInterval) return current_;
  if (const Status fault = Refresh(); std::exchange(fault_, fault) != fault && !fault.ok())
    settings_.on_bad_files(fault);
  return current_;
}

Status Certificates::Reload() {
  const std::lock_guard lock(mutex_);
  return Refresh();
}

Status Certificates::Refresh() {
  read_at_ = SteadyNow();
  const bool has_files = !settings_.certificate_file.empty();
  if (WallNow() >= renew_at_) {
    issued_ =
        IssueCertificate(settings_.authority,
                         has_files ? std::vector<std::string>() : settings_.names, kIssuedLifetime);
    renew_at_ = WallNow() + kIssuedLifetime / 3;
    if (current_ != nullptr && has_files)
      current_ = std::make_shared<const Current>(
          Current{{current_->pairs[0], issued_}, current_->context});
  }
  Current next;
  if (has_files) {
    KeyPair& own = next.pairs.emplace_back();
    ASSIGN_OR_RETURN(own.certificates, ReadFile(settings_.certificate_file));
    ASSIGN_OR_RETURN(own.key, ReadFile(settings_.key_file));
  }
  next.pairs.push_back(issued_);
  if (current_ != nullptr && current_->pairs == next.pairs) return Ok();
  const auto context = ContextFor(next.pairs[0]);
  RETURN_IF_ERROR(
      Within(settings_.certificate_file + " and " + settings_.key_file, context.status()));
  next.context = *context;
  current_ = std::make_shared<const Current>(std::move(next));
  return Ok();
}

}  // namespace berth
