#include "cpu/linalg/lapack.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/host/toolkit.h"

namespace foothill::cpu::lapack {
namespace {

void* found(void* address) {
  if (address == nullptr) fail(Status::internal, "The toolkit's OpenBLAS cannot be used: {}", dlerror());
  return address;
}

}  // namespace

void* symbol(std::string_view library, char type, std::string_view name) {
  static void* const handle =
      found(dlopen(toolkit_path("lib64/libfoothill_openblas.so").c_str(), RTLD_LAZY | RTLD_LOCAL));
  return found(dlsym(handle, text("foothill_{}_{}{}", library, type, name).c_str()));
}

}  // namespace foothill::cpu::lapack
