#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>

#include "acl/acl.h"

// Every test starts with the runtime initialized, two devices, and device 0 current.
int main(int argc, char** argv) {
  setenv("FOOTHILL_DEVICES", "2", /*replace=*/1);
  unsetenv("ASCEND_RT_VISIBLE_DEVICES");
  if (aclInit(nullptr) != ACL_SUCCESS || aclrtSetDevice(0) != ACL_SUCCESS) {
    std::cerr << aclGetRecentErrMsg() << '\n';
    return EXIT_FAILURE;
  }
  return doctest::Context(argc, argv).run();
}
