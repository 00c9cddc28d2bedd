#include "runtime/cancel/await_chain.hpp"

namespace bulkhead::detail {
namespace {

/// In a signature, the function's name is the last word before its parameters. Template arguments
/// may hold any character.
bool is_library_function(std::string_view signature) noexcept {
  std::size_t name = 0;
  int depth = 0;
  for (std::size_t i = 0; i < signature.size() && (depth != 0 || signature[i] != '('); ++i) {
    if (signature[i] == '<') ++depth;
    if (signature[i] == '>') --depth;
    if (signature[i] == ' ' && depth == 0) name = i + 1;
  }
  return signature.substr(name).starts_with("bulkhead::");
}

}  // namespace

std::vector<AwaitSite> chain_of(const AwaitFrames& frames) {
  std::vector<AwaitSite> chain;
  for (const AwaitFrame& frame : frames) {
    const std::source_location& site = frame.site;
    if (chain.size() == longest_await_chain) break;
    if (is_library_function(site.function_name())) continue;
    chain.push_back({site.file_name(), site.line(), site.function_name()});
  }
  return chain;
}

}  // namespace bulkhead::detail
