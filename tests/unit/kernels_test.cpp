#include "base/chip.h"
#include "support.h"

using namespace support;

namespace {

constexpr aclError kInvalid = ACL_ERROR_RT_PARAM_INVALID;
constexpr aclError kNotBuilt = 561000;

aclError load(const std::string& binary) {
  aclrtBinHandle handle = nullptr;
  const aclError status = aclrtBinaryLoadFromData(binary.data(), binary.size(), nullptr, &handle);
  CHECK(handle == nullptr);
  return status;
}

std::string with_trailer(const std::string& manifest, uint64_t length) {
  return manifest + std::string(reinterpret_cast<const char*>(&length), sizeof length) + "FOOTHILL";
}

uint32_t vector_cores(aclrtStream stream) {
  uint32_t cores = 0;
  ok(aclrtGetStreamResLimit(stream, ACL_RT_DEV_RES_VECTOR_CORE, &cores));
  return cores;
}

}  // namespace

TEST_CASE("a card's binary loads, and its launch fails on the stream") {
  const std::string_view bytes = "\177ELF, for a card";
  aclrtBinHandle binary = nullptr;
  aclrtFuncHandle function = nullptr;
  ok(aclrtBinaryLoadFromData(bytes.data(), bytes.size(), nullptr, &binary));
  ok(aclrtBinaryGetFunction(binary, "any", &function));
  ok(aclrtLaunchKernelWithHostArgs(function, 1, nullptr, nullptr, nullptr, 0, nullptr, 0));
  refused(aclrtSynchronizeStream(nullptr), kNotBuilt, "compiled for a card");
  ok(aclrtBinaryUnLoad(binary));
}

TEST_CASE("a damaged binary, or one for another chip, is refused when it is loaded") {
  refused(load(with_trailer("{}", 3)), kInvalid, "cut short");
  for (const std::string manifest : {"{", "{}", "[1]", R"({"chip": 1})"})
    refused(load(with_trailer(manifest, manifest.size())), kInvalid, "damaged");
  const std::string other = R"({"chip": "Ascend950PR_9579"})";
  refused(load(with_trailer(other, other.size())), kInvalid, "compiled for Ascend950PR_9579");

  aclrtBinHandle handle = nullptr;
  refused(aclrtBinaryLoadFromFile("/no/such/file", nullptr, &handle), ACL_ERROR_INVALID_FILE,
          "/no/such/file");
  CHECK(aclrtBinaryUnLoad(&handle) == kInvalid);
  CHECK(aclrtLaunchKernelWithHostArgs(&handle, 1, nullptr, nullptr, nullptr, 0, nullptr, 0) == kInvalid);
}

TEST_CASE("a stream's limit on cores comes before its device's, and that before the chip's") {
  const Stream stream;
  const uint32_t all = foothill::chip().vector_cores;
  CHECK(vector_cores(stream) == all);
  ok(aclrtSetDeviceResLimit(0, ACL_RT_DEV_RES_VECTOR_CORE, 8));
  CHECK(vector_cores(stream) == 8);
  ok(aclrtSetStreamResLimit(stream, ACL_RT_DEV_RES_VECTOR_CORE, 4));
  refused(aclrtSetStreamResLimit(stream, ACL_RT_DEV_RES_VECTOR_CORE, all + 1), kInvalid, "such cores");
  CHECK(vector_cores(stream) == 4);

  uint32_t cores = 0;
  ok(aclrtUseStreamResInCurrentThread(stream));
  ok(aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &cores));
  CHECK(cores == 4);
  ok(aclrtUnuseStreamResInCurrentThread(stream));
  ok(aclrtGetResInCurrentThread(ACL_RT_DEV_RES_VECTOR_CORE, &cores));
  CHECK(cores == 8);

  ok(aclrtResetStreamResLimit(stream));
  ok(aclrtResetDeviceResLimit(0));
  CHECK(vector_cores(stream) == all);
}
