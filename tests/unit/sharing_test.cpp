// Memory and events that processes share, and host memory that devices use.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <functional>

#include "support.h"

using namespace support;

namespace {

constexpr aclError kInvalid = ACL_ERROR_RT_PARAM_INVALID;
constexpr uint64_t kOpenToAll = ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION;

// A forked process, which starts its body when it is told to. The body's result is its exit status.
class Child {
 public:
  explicit Child(const std::function<int()>& body) {
    REQUIRE(pipe(start_.data()) == 0);
    if ((pid = fork()) != 0) return;
    char byte = 0;
    _exit(read(start_[0], &byte, 1) == 1 ? body() : -1);
  }

  // Without waiting for it, so that it stays a zombie.
  void run() const {
    REQUIRE(write(start_[1], "", 1) == 1);
    siginfo_t ended{};
    waitid(P_PID, pid, &ended, WEXITED | WNOWAIT);
  }

  int status() const {
    run();
    int status = -1;
    waitpid(pid, &status, 0);
    for (const int end : start_) close(end);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  int32_t pid = 0;

 private:
  std::array<int, 2> start_{};
};

struct Key {
  Key(void* address, size_t bytes, uint64_t flags) {
    ok(aclrtIpcMemGetExportKey(address, bytes, text.data(), text.size(), flags));
  }
  operator const char*() const { return text.data(); }

  std::array<char, 65> text{};
};

enum Outcome : uint8_t { written, forbidden, unknown, wrong };

// Expects the pattern, and leaves nines.
Outcome overwrite(const char* key, size_t bytes) {
  void* address = nullptr;
  const aclError status = aclrtIpcMemImportByKey(&address, key, 0);
  if (status != ACL_SUCCESS) return status == ACL_ERROR_RT_NO_PERMISSION ? forbidden : unknown;
  const bool good = download(address, bytes) == pattern(bytes) &&
                    aclrtMemset(address, bytes + 1, 9, bytes + 1) == kInvalid &&
                    aclrtMemset(address, bytes, 9, bytes) == ACL_SUCCESS && aclrtFree(address) == kInvalid &&
                    aclrtIpcMemClose(key) == ACL_SUCCESS && aclrtMemset(address, 1, 0, 1) == kInvalid;
  return good ? written : wrong;
}

size_t open_files() {
  const std::filesystem::directory_iterator files("/proc/self/fd");
  return std::distance(begin(files), end(files));
}

}  // namespace

TEST_CASE("exported memory is open to the processes that are named, until it is closed or freed") {
  constexpr size_t kBytes = 5000;
  const size_t files = (DeviceMemory(1), open_files());
  {
    const DeviceMemory memory(3 * kMiB);
    upload(memory.at(kMiB + 32), pattern(kBytes));
    const Key key(memory.at(kMiB + 32), kBytes, 0);
    const Key open(memory.at(kMiB + 32), kBytes, kOpenToAll);
    Child named([&] { return overwrite(key, kBytes); });
    ok(aclrtIpcMemSetImportPid(key, &named.pid, 1));
    CHECK(Child([&] { return overwrite(key, kBytes); }).status() == forbidden);
    CHECK(named.status() == written);
    CHECK(download(memory.at(kMiB + 32), kBytes) == Bytes(kBytes, 9));

    upload(memory.at(kMiB + 32), pattern(kBytes));
    CHECK(Child([&] { return overwrite(open, kBytes); }).status() == written);
    ok(aclrtIpcMemClose(open));
    CHECK(Child([&] { return overwrite(open, kBytes); }).status() == unknown);
    refused(aclrtIpcMemClose(open), kInvalid, "no open key");
  }
  CHECK(open_files() == files);
  void* address = nullptr;
  const Key freed(DeviceMemory(100), 100, kOpenToAll);
  refused(aclrtIpcMemImportByKey(&address, freed, 0), kInvalid, "does not share this");
  refused(aclrtIpcMemImportByKey(&address, "a key", 0), kInvalid, "is no key");
}

TEST_CASE("a bad export is refused") {
  const DeviceMemory memory(100);
  std::array<char, 65> key{};
  refused(aclrtIpcMemGetExportKey(memory, 101, key.data(), key.size(), 0), kInvalid, "from 1 to 100");
  refused(aclrtIpcMemGetExportKey(memory, 100, key.data(), 10, 0), kInvalid, "65 bytes");
  refused(aclrtIpcMemGetExportKey(key.data(), 1, key.data(), key.size(), 0), kInvalid, "aclrtMalloc");
}

TEST_CASE("an export loses nothing that queued work writes, and a large zero fill reaches another's pages") {
  constexpr size_t kBytes = 16 * kMiB;
  const Stream stream;
  const DeviceMemory memory(kBytes);
  for (size_t piece = 0; piece < 16; ++piece)
    ok(aclrtMemsetAsync(memory.at(piece * kMiB), kMiB, 7, kMiB, stream));
  const Key key(memory, kBytes, 0);
  ok(aclrtSynchronizeStream(stream));
  CHECK(download(memory, kBytes) == Bytes(kBytes, 7));
  void* again = nullptr;
  ok(aclrtIpcMemImportByKey(&again, key, 0));
  ok(aclrtMemset(again, kBytes, 0, kBytes));
  CHECK(download(memory, kBytes) == Bytes(kBytes, 0));
  ok(aclrtIpcMemClose(key));
}

TEST_CASE("physical memory is shared by a handle, with the processes that are named") {
  constexpr size_t kPage = 2 * kMiB;
  const aclrtPhysicalMemProp properties{.location = {.type = ACL_MEM_LOCATION_TYPE_DEVICE}};
  aclrtDrvMemHandle physical = nullptr;
  void* address = nullptr;
  ok(aclrtMallocPhysical(&physical, kPage, &properties, 0));
  ok(aclrtReserveMemAddress(&address, kPage, 0, nullptr, 0));
  ok(aclrtMapMem(address, kPage, 0, physical, 0));
  upload(address, pattern(100));
  uint64_t shareable = 0;
  ok(aclrtMemExportToShareableHandle(physical, ACL_MEM_HANDLE_TYPE_NONE, 0, &shareable));
  const auto import = [&] {
    if (aclrtMemImportFromShareableHandle(shareable, 1, &physical) != ACL_SUCCESS) return forbidden;
    const bool good = aclrtReserveMemAddress(&address, kPage, 0, nullptr, 0) == ACL_SUCCESS &&
                      aclrtMapMem(address, kPage, 0, physical, 0) == ACL_SUCCESS &&
                      download(address, 100) == pattern(100) &&
                      aclrtMemset(address, 100, 9, 100) == ACL_SUCCESS;
    return good ? written : wrong;
  };
  Child named(import);
  ok(aclrtMemSetPidToShareableHandle(shareable, &named.pid, 1));
  CHECK(Child(import).status() == forbidden);
  CHECK(named.status() == written);
  CHECK(download(address, 100) == Bytes(100, 9));
  ok(aclrtUnmapMem(address));
  ok(aclrtFreePhysical(physical));
  ok(aclrtReleaseMemAddress(address));
}

TEST_CASE("an opened event follows the latest record, and an earlier wait keeps its own") {
  const Event event(ACL_EVENT_IPC);
  aclrtIpcEventHandle handle{};
  ok(aclrtIpcGetEventHandle(event, &handle));
  aclrtEvent opened = nullptr;
  ok(aclrtIpcOpenEventHandle(handle, &opened));
  const Stream slow;
  const Stream quick;
  const Stream waiting;
  Hold hold(slow);
  ok(aclrtRecordEvent(event, slow));
  ok(aclrtStreamWaitEvent(waiting, opened));
  refused(aclrtSynchronizeEventWithTimeout(opened, 0), ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "in time");
  ok(aclrtRecordEvent(event, quick));
  ok(aclrtSynchronizeEvent(opened));
  CHECK(aclrtSynchronizeStreamWithTimeout(waiting, 50) == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
  aclrtEventWaitStatus status{};
  ok(aclrtQueryEventWaitStatus(opened, &status));
  CHECK(status == ACL_EVENT_WAIT_STATUS_NOT_READY);
  hold.release();
  ok(aclrtSynchronizeStream(waiting));
  ok(aclrtQueryEventWaitStatus(opened, &status));
  CHECK(status == ACL_EVENT_WAIT_STATUS_COMPLETE);
  ok(aclrtDestroyEvent(opened));
  refused(aclrtIpcGetEventHandle(Event(), &handle), kInvalid, "ACL_EVENT_IPC");
}

TEST_CASE("a wait for a record fails if its process has ended without reaching it") {
  aclrtIpcEventHandle handle{};
  {
    const Event event(ACL_EVENT_IPC);
    ok(aclrtIpcGetEventHandle(event, &handle));
    const Child child([&] {
      aclrtEvent opened = nullptr;
      aclrtLaunchHostFunc(nullptr, [](void*) { pause(); }, nullptr);
      return aclrtIpcOpenEventHandle(handle, &opened) | aclrtRecordEvent(opened, nullptr);
    });
    child.run();
    refused(aclrtSynchronizeEvent(event), 507010, "ended before");
    CHECK(child.status() == 0);
  }
  ok(aclrtIpcGetEventHandle(Event(ACL_EVENT_IPC), &handle));
  aclrtEvent opened = nullptr;
  refused(aclrtIpcOpenEventHandle(handle, &opened), kInvalid, "destroyed");
}

TEST_CASE("registered memory is copied in the stream's order, and is device memory only if it is mapped") {
  Bytes host = pattern(100);
  const Stream stream;
  const DeviceMemory memory(100);
  aclrtPtrAttributes attributes{};
  ok(aclrtHostRegisterV2(host.data(), host.size(), ACL_HOST_REG_PINNED));
  ok(aclrtPointerGetAttributes(&host[99], &attributes));
  CHECK(attributes.location.type == ACL_MEM_LOCATION_TYPE_HOST);
  refused(aclrtHostRegisterV2(&host[50], 1, 0), kInvalid, "already registered");
  refused(aclrtFreeHost(host.data()), kInvalid, "aclrtMallocHost");
  refused(aclrtMemcpy(memory, 100, host.data(), 100, ACL_MEMCPY_DEVICE_TO_DEVICE), kInvalid, "host memory");
  Hold hold(stream);
  ok(aclrtMemcpyAsync(memory, 100, host.data(), 100, ACL_MEMCPY_HOST_TO_DEVICE, stream));
  host[0] = 1;
  hold.release();
  ok(aclrtHostUnregister(host.data()));
  CHECK(download(memory, 100) == host);
  ok(aclrtPointerGetAttributes(host.data(), &attributes));
  CHECK(attributes.location.type == ACL_MEM_LOCATION_TYPE_UNREGISTERED);

  void* mapped = nullptr;
  ok(aclrtHostRegister(host.data(), host.size(), ACL_HOST_REGISTER_MAPPED, &mapped));
  upload(mapped, Bytes(100, 4));
  CHECK(host == Bytes(100, 4));
  aclmdlRI graph = nullptr;
  ok(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
  ok(aclrtMemcpyAsync(memory, 100, mapped, 100, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
  ok(aclmdlRICaptureEnd(stream, &graph));
  refused(aclrtHostUnregister(host.data()), kInvalid, "A graph");
  ok(aclmdlRIDestroy(graph));
  ok(aclrtHostUnregister(host.data()));
  refused(aclrtHostUnregister(host.data()), kInvalid, "not the start");
  refused(aclrtHostRegisterV2(memory, 1, 0), kInvalid, "device memory");
  refused(aclrtHostRegisterV2(reinterpret_cast<void*>(4096), 1, 0), kInvalid, "not all this process's");
}

TEST_CASE("a batch makes all its copies or none") {
  const DeviceMemory memory(20);
  upload(memory, Bytes(20, 0));
  Bytes source = pattern(20);
  Bytes back(5);
  std::array<void*, 3> to = {memory.at(0), memory.at(10), back.data()};
  std::array<void*, 3> from = {source.data(), &source[10], memory.at(0)};
  std::array<size_t, 3> sizes = {10, 11, 5};
  const aclrtMemLocation host{.type = ACL_MEM_LOCATION_TYPE_HOST};
  const aclrtMemLocation device{.type = ACL_MEM_LOCATION_TYPE_DEVICE};
  std::array<aclrtMemcpyBatchAttr, 2> places = {
      {{.dstLoc = device, .srcLoc = host}, {.dstLoc = host, .srcLoc = device}}};
  std::array<size_t, 2> starts = {0, 2};
  size_t failed = 0;
  const auto copy = [&] {
    return aclrtMemcpyBatchAsync(to.data(), sizes.data(), from.data(), sizes.data(), 3, places.data(),
                                 starts.data(), 2, &failed, nullptr);
  };
  refused(copy(), kInvalid, "ends after 10");
  CHECK(failed == 1);
  CHECK(download(memory, 20) == Bytes(20, 0));
  sizes[1] = 10;
  ok(copy());
  CHECK(failed == SIZE_MAX);
  CHECK(download(memory, 20) == source);
  CHECK(back == pattern(5));
}
