// Small owners of runtime objects, for tests that go through the C interface.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "acl/acl.h"

namespace support {

using Bytes = std::vector<uint8_t>;

inline constexpr size_t kMiB = size_t{1} << 20;

inline std::string last_error() {
  const char* text = aclGetRecentErrMsg();
  return text == nullptr ? "" : text;
}

inline void ok(aclError status) { REQUIRE_MESSAGE(status == ACL_SUCCESS, last_error()); }

// A failure with this status, whose text says `phrase`.
inline void refused(aclError status, aclError expected, const char* phrase) {
  const std::string text = last_error();
  CHECK_MESSAGE(status == expected, text, " (expected: ", std::string(phrase), ")");
  CHECK(text == doctest::Contains(phrase));
}

// Has no short period, so a misplaced piece shows.
inline Bytes pattern(size_t size) {
  Bytes bytes(size);
  uint32_t state = 1;
  for (uint8_t& byte : bytes) byte = (state = state * 1664525 + 1013904223) >> 24;
  return bytes;
}

inline void upload(void* to, const Bytes& bytes) {
  ok(aclrtMemcpy(to, bytes.size(), bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE));
}

inline Bytes download(const void* from, size_t size) {
  Bytes bytes(size);
  ok(aclrtMemcpy(bytes.data(), size, from, size, ACL_MEMCPY_DEVICE_TO_HOST));
  return bytes;
}

inline size_t free_memory() {
  size_t free = 0;
  size_t total = 0;
  ok(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
  return free;
}

// Converts to the handle or address that it owns.
template <aclError (*Destroy)(void*)>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) CHECK(Destroy(handle_) == ACL_SUCCESS);
  }

  operator void*() const { return handle_; }
  uint8_t* at(size_t offset) const { return static_cast<uint8_t*>(handle_) + offset; }

 protected:
  void* handle_ = nullptr;
};

struct DeviceMemory : Owned<aclrtFree> {
  explicit DeviceMemory(size_t size) { ok(aclrtMalloc(&handle_, size, ACL_MEM_MALLOC_HUGE_FIRST)); }
};

struct PinnedMemory : Owned<aclrtFreeHost> {
  explicit PinnedMemory(size_t size) { ok(aclrtMallocHost(&handle_, size)); }
};

struct Stream : Owned<aclrtDestroyStream> {
  Stream() { ok(aclrtCreateStream(&handle_)); }
};

struct Event : Owned<aclrtDestroyEvent> {
  explicit Event(uint32_t flag = ACL_EVENT_SYNC) { ok(aclrtCreateEventExWithFlag(&handle_, flag)); }
};

inline bool finished(aclrtStream stream) {
  aclrtStreamStatus status{};
  ok(aclrtStreamQuery(stream, &status));
  return status == ACL_STREAM_STATUS_COMPLETE;
}

inline void order(aclrtStream first, aclrtStream second) {
  const Event event;
  ok(aclrtRecordEvent(event, first));
  ok(aclrtStreamWaitEvent(second, event));
}

// Runs a callable on the stream's thread.
template <class Body>
void on_stream(aclrtStream stream, Body body) {
  const auto run = [](void* argument) { (*std::unique_ptr<Body>(static_cast<Body*>(argument)))(); };
  ok(aclrtLaunchHostFunc(stream, run, new Body(std::move(body))));
}

// Nothing queued on the stream after this starts until it is released or destroyed.
class Hold {
 public:
  explicit Hold(aclrtStream stream) {
    on_stream(stream, [released = release_.get_future()] { released.wait(); });
  }

  void release() { release_.set_value(); }

 private:
  std::promise<void> release_;
};

}  // namespace support
