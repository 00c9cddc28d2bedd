#include <unistd.h>

#include <bulkhead/admin.hpp>
#include <bulkhead/runtime.hpp>
#include <cstdlib>

int main() {
  bulkhead::Runtime runtime(bulkhead::parse_config("[[cpu]]\nname = 'score'\nworkers = 1"));
  char folder[] = "/tmp/bulkhead-test-XXXXXX";
  if (mkdtemp(folder) == nullptr) return 1;
  bool works = runtime.cpu().name() == "score" && bulkhead::prometheus_collectable(runtime);
  {
    const bulkhead::Admin admin(runtime, {.directory = folder});
    works = works && access(admin.socket_path().c_str(), F_OK) == 0;
  }
  return rmdir(folder) == 0 && works ? 0 : 1;
}
