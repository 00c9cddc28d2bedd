#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "tests/io/support.hpp"

namespace test {

/// An authority that is made for one test, and the files that it issues.
class Authority {
 public:
  Authority() : file(write("authority", own_.certificate.get(), nullptr)) {}

  /// A file with a certificate for `names`, such as "DNS:localhost", and its key.
  std::string issue(const std::string& names, long days_left = 1) {
    const Identity made = make("server", NID_subject_alt_name, names, days_left, &own_);
    return write(std::to_string(++issued_), made.certificate.get(), made.key.get());
  }

 private:
  struct Identity {
    std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{EVP_EC_gen("P-256"), &EVP_PKEY_free};
    std::unique_ptr<X509, decltype(&X509_free)> certificate{X509_new(), &X509_free};
  };

  static Identity make(const char* name, int extension, const std::string& value, long days_left,
                       const Identity* issuer) {
    constexpr long day = 86'400;
    Identity made;
    if (issuer == nullptr) issuer = &made;
    X509* certificate = made.certificate.get();
    X509_set_version(certificate, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -10 * day);
    X509_gmtime_adj(X509_getm_notAfter(certificate), days_left * day);
    X509_NAME* subject = X509_NAME_new();
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name), -1, -1, 0);
    X509_set_subject_name(certificate, subject);
    X509_NAME_free(subject);
    X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate.get()));
    X509_set_pubkey(certificate, made.key.get());
    X509_EXTENSION* added = X509V3_EXT_conf_nid(nullptr, nullptr, extension, value.c_str());
    X509_add_ext(certificate, added, -1);
    X509_EXTENSION_free(added);
    REQUIRE(X509_sign(certificate, issuer->key.get(), EVP_sha256()) > 0);
    return made;
  }

  std::string write(const std::string& name, X509* certificate, EVP_PKEY* key) const {
    BIO* out = BIO_new_file((folder_ / name).c_str(), "w");
    PEM_write_bio_X509(out, certificate);
    if (key != nullptr) PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr);
    BIO_free(out);
    return folder_ / name;
  }

  Folder folder_;
  Identity own_ = make("authority", NID_basic_constraints, "critical,CA:TRUE", 1, nullptr);
  int issued_ = 0;

 public:
  const std::string file;  ///< Its own certificate.
};

}  // namespace test
