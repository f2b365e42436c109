#include "base/host/toolkit.h"

#include <dlfcn.h>

#include "base/text.h"

namespace foothill {
namespace {

void mark_this_library() {}

}  // namespace

std::string toolkit_path(std::string_view name) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&mark_this_library), &self);
  const std::string_view path = self.dli_fname;
  return text("{}../{}", path.substr(0, path.rfind('/') + 1), name);
}

}  // namespace foothill
