// A user's program on bulkhead-tls.

#include <bulkhead/runtime.hpp>
#include <bulkhead/tls.hpp>

int main() {
  try {
    bulkhead::Runtime runtime;
    runtime.run(
        bulkhead::TlsStream::accept(bulkhead::TlsContext::server({.certificate_file = "/"}), {}));
  } catch (const bulkhead::TlsError&) {
    return 0;
  } catch (const std::exception&) {
    return 2;
  }
  return 1;
}
