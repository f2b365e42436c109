// The host's side of the tests' programs.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"

inline void check(aclError status) {
  if (status == ACL_SUCCESS) return;
  std::fprintf(stderr, "status %d: %s\n", status, aclGetRecentErrMsg());
  std::exit(1);
}

inline aclrtStream start() {
  aclrtStream stream = nullptr;
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  check(aclrtCreateStream(&stream));
  return stream;
}

// Copies standard input to the device. When it ends, it writes what the device then holds to standard output.
class Piped {
 public:
  Piped() {
    for (int letter = 0; (letter = std::getchar()) != EOF;) host_.push_back(static_cast<char>(letter));
    check(aclrtMalloc(&device_, host_.size(), ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMemcpy(device_, host_.size(), host_.data(), host_.size(), ACL_MEMCPY_HOST_TO_DEVICE));
  }
  Piped(const Piped&) = delete;
  ~Piped() {
    const aclError status = aclrtSynchronizeDevice();
    if (status != ACL_SUCCESS) aclrtFree(device_);
    check(status);
    check(aclrtMemcpy(host_.data(), host_.size(), device_, host_.size(), ACL_MEMCPY_DEVICE_TO_HOST));
    check(aclrtFree(device_));
    std::fwrite(host_.data(), 1, host_.size(), stdout);
  }

  uint8_t* at(size_t offset = 0) const { return static_cast<uint8_t*>(device_) + offset; }

 private:
  std::vector<char> host_;
  void* device_ = nullptr;
};
