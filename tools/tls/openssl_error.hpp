#pragma once

#include <openssl/err.h>

#include <string>
#include <system_error>

namespace bulkhead::detail {

/// The first cause in the calling thread's queue of OpenSSL errors, which it empties.
inline std::string take_openssl_error() {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

}  // namespace bulkhead::detail
