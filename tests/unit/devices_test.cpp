#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "runtime/device.h"
#include "support.h"

using namespace support;

namespace {

aclError init_with(const std::string& json) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  std::fputs(json.c_str(), file.get());
  std::fflush(file.get());
  return aclInit(("/proc/self/fd/" + std::to_string(fileno(file.get()))).c_str());
}

// The device of a thread that has set none, or -1.
int32_t device_of_new_thread() {
  int32_t device = -1;
  std::thread([&] { aclrtGetDevice(&device); }).join();
  return device;
}

}  // namespace

TEST_CASE("ASCEND_RT_VISIBLE_DEVICES is read as torch_npu reads it") {
  using foothill::runtime::visible_devices;
  using Ids = std::vector<int>;
  CHECK(visible_devices("0,1,2,3", 4) == Ids{0, 1, 2, 3});
  CHECK(visible_devices("1,3", 4) == Ids{1, 3});
  CHECK(visible_devices("2,", 4) == Ids{2});
  CHECK(visible_devices("0,7,8", 4) == Ids{0});
  CHECK(visible_devices("0;1", 4) == Ids{0});
  CHECK(visible_devices("1,0", 4).empty());
  CHECK(visible_devices("1,1", 4).empty());
  CHECK(visible_devices("-1", 4).empty());
  CHECK(visible_devices("", 4).empty());
  CHECK(visible_devices("99999999999999999999", 4).empty());
}

TEST_CASE("a device that does not exist is refused") {
  uint32_t count = 0;
  ok(aclrtGetDeviceCount(&count));
  CHECK(count == 2);
  refused(aclrtSetDevice(2), ACL_ERROR_RT_INVALID_DEVICEID, "FOOTHILL_DEVICES");
  refused(aclrtSetDevice(-1), ACL_ERROR_RT_INVALID_DEVICEID, "no device -1");
  refused(aclrtGetDeviceCount(nullptr), ACL_ERROR_INVALID_PARAM, "count is null");
  CHECK(last_error().empty());
}

TEST_CASE("a thread that set no device cannot allocate") {
  std::thread([] {
    void* address = nullptr;
    refused(aclrtMalloc(&address, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_CONTEXT_NULL, "EE1001");
    refused(aclrtSynchronizeStream(nullptr), ACL_ERROR_RT_CONTEXT_NULL, "aclrtSetDevice");
  }).join();
}

TEST_CASE("aclInit's file names a default device") {
  refused(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE, "already");
  ok(aclFinalize());
  refused(aclInit("/no/such/file.json"), ACL_ERROR_INVALID_FILE, "/no/such/file.json");
  refused(init_with("{"), ACL_ERROR_PARSE_FILE, "not JSON");
  for (const std::string bad : {"\"one\"", "\"1x\"", "\"\"", "-1", "0.5", "[]", "4294967296"}) {
    refused(init_with(R"({"defaultDevice": {"default_device": )" + bad + "}}"), ACL_ERROR_INVALID_PARAM,
            "default_device");
  }
  for (const std::string one : {"\"1\"", "\" 1 \"", "1"}) {
    ok(init_with("\xEF\xBB\xBF{\"defaultDevice\":\r\n{\"default_device\": " + one + "}}\r\n"));
    CHECK(device_of_new_thread() == 1);
    ok(aclFinalize());
  }
  ok(init_with(R"({"dump": {"dump_scene": "lite_exception"}})"));
  CHECK(device_of_new_thread() == -1);
}

TEST_CASE("a context carries its device to another thread") {
  aclrtContext primary = nullptr;
  aclrtContext created = nullptr;
  ok(aclrtGetCurrentContext(&primary));
  ok(aclrtCreateContext(&created, 1));
  std::thread([&] {
    int32_t device = -1;
    CHECK(aclrtSetCurrentContext(created) == ACL_SUCCESS);
    CHECK(aclrtGetDevice(&device) == ACL_SUCCESS);
    CHECK(device == 1);
    CHECK(aclrtDestroyContext(created) == ACL_SUCCESS);
  }).join();
  refused(aclrtSynchronizeDevice(), ACL_ERROR_RT_CONTEXT_NULL, "context");
  refused(aclrtSetCurrentContext(created), ACL_ERROR_RT_PARAM_INVALID, "not a live context");
  refused(aclrtDestroyContext(primary), ACL_ERROR_RT_PARAM_INVALID, "aclrtCreateContext");
  ok(aclrtSetCurrentContext(primary));
}

TEST_CASE("a stream cannot be destroyed while another device is current") {
  const Stream stream;
  ok(aclrtSetDevice(1));
  refused(aclrtDestroyStream(stream), ACL_ERROR_RT_STREAM_CONTEXT, "EE9999");
  ok(aclrtSetDevice(0));
}

TEST_CASE("handles and memory outlive a reset and aclFinalize") {
  const Stream stream;
  const DeviceMemory memory(8);
  int32_t active = -1;
  ok(aclrtResetDevice(0));
  ok(aclrtGetPrimaryCtxState(0, nullptr, &active));
  CHECK(active == 0);
  ok(aclFinalize());
  ok(aclrtMemsetAsync(memory, 8, 5, 8, stream));
  ok(aclrtSynchronizeStream(stream));
  CHECK(download(memory, 8) == Bytes(8, 5));
  ok(aclInit(nullptr));
  ok(aclrtSetDevice(0));
}

TEST_CASE("each device has its own overflow mode") {
  aclrtFloatOverflowMode mode{};
  ok(aclrtSetDevice(1));
  ok(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_SATURATION));
  ok(aclrtGetDeviceSatMode(&mode));
  CHECK(mode == ACL_RT_OVERFLOW_MODE_SATURATION);
  refused(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_UNDEF), ACL_ERROR_RT_PARAM_INVALID, "overflow mode");
  ok(aclrtSetDevice(0));
  ok(aclrtGetDeviceSatMode(&mode));
  CHECK(mode == ACL_RT_OVERFLOW_MODE_INFNAN);
}

TEST_CASE("system options are read back, apart for the process and the context") {
  int64_t value = -1;
  ok(aclrtSetSysParamOpt(ACL_OPT_DETERMINISTIC, 2));
  ok(aclrtGetSysParamOpt(ACL_OPT_DETERMINISTIC, &value));
  CHECK(value == 2);
  ok(aclrtCtxGetSysParamOpt(ACL_OPT_DETERMINISTIC, &value));
  CHECK(value == 0);
  refused(aclrtSetSysParamOpt(static_cast<aclSysParamOpt>(3), 1), ACL_ERROR_RT_PARAM_INVALID, "3 is not");
}

TEST_CASE("a forked child starts afresh, whatever its parent had queued") {
  const Stream stream;
  const DeviceMemory memory(kMiB);
  const PinnedMemory pinned(1);
  *pinned.at(0) = 7;
  Hold hold(stream);
  ok(aclrtMemsetAsync(memory, kMiB, 1, kMiB, stream));

  const pid_t child = fork();
  if (child == 0) {
    void* own = nullptr;
    uint8_t byte = 0;
    const bool good = aclrtSynchronizeStream(stream) == ACL_ERROR_RT_PARAM_INVALID &&
                      aclrtMemset(memory, 1, 0, 1) == ACL_ERROR_RT_PARAM_INVALID && *pinned.at(0) == 7 &&
                      aclrtMalloc(&own, 4 * kMiB, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS &&
                      aclrtMemsetAsync(own, 4 * kMiB, 9, 4 * kMiB, nullptr) == ACL_SUCCESS &&
                      aclrtSynchronizeDeviceWithTimeout(60000) == ACL_SUCCESS &&
                      aclrtMemcpy(&byte, 1, own, 1, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS && byte == 9;
    _exit(good ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  hold.release();
  ok(aclrtSynchronizeStream(stream));
  CHECK(download(memory, kMiB) == Bytes(kMiB, 1));
}
