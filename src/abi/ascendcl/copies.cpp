// Copies and memsets.
#include "runtime/memory/copies.h"

#include "abi/ascendcl/entry.h"
#include "abi/streams.h"
#include "runtime/context.h"
#include "runtime/graph/capture.h"

using namespace foothill;
using abi::guard;
using abi::stream_of;

namespace {

runtime::Direction direction_of(aclrtMemcpyKind kind) {
  using runtime::Side;
  switch (kind) {
    case ACL_MEMCPY_HOST_TO_HOST: return {.from = Side::host, .to = Side::host};
    case ACL_MEMCPY_HOST_TO_DEVICE: return {.from = Side::host, .to = Side::device};
    case ACL_MEMCPY_DEVICE_TO_HOST: return {.from = Side::device, .to = Side::host};
    case ACL_MEMCPY_DEVICE_TO_DEVICE: return {.from = Side::device, .to = Side::device};
    default: not_built("Copy kind {}", int(kind));
  }
}

void check_count(size_t count, size_t most, std::string_view name) {
  if (count > most) refuse_runtime_call("count is {}, more than {}, which is {}.", count, name, most);
}

Transfer rows_of(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height) {
  return {.to = static_cast<std::byte*>(dst),
          .from = static_cast<const std::byte*>(src),
          .bytes = width,
          .rows = height,
          .to_pitch = dpitch,
          .from_pitch = spitch};
}

Transfer run_of(void* dst, size_t destMax, const void* src, size_t count) {
  check_count(count, destMax, "destMax");
  return rows_of(dst, count, src, count, count, 1);
}

Memset memset_of(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  check_count(count, maxCount, "maxCount");
  return {.to = static_cast<std::byte*>(devPtr), .value = static_cast<uint8_t>(value), .bytes = count};
}

// What a faulted task should have written must not be read as if it were a result.
void blocking_copy(const Transfer& transfer, aclrtMemcpyKind kind) {
  if (runtime::Device* device = runtime::find_current_device()) {
    runtime::refuse_blocking_during_capture(*device, "make a blocking copy");
    runtime::faults().report_on_device(device->id());
  }
  runtime::copy_now(transfer, direction_of(kind));
}

}  // namespace

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind) {
  return guard(__func__, [&] { blocking_copy(run_of(dst, destMax, src, count), kind); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream) {
  return guard(__func__, [&] {
    runtime::copy_on(*stream_of(stream), run_of(dst, destMax, src, count), direction_of(kind));
  });
}

aclError aclrtMemcpy2d(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                       aclrtMemcpyKind kind) {
  return guard(__func__, [&] { blocking_copy(rows_of(dst, dpitch, src, spitch, width, height), kind); });
}

aclError aclrtMemcpy2dAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                            size_t height, aclrtMemcpyKind kind, aclrtStream stream) {
  return guard(__func__, [&] {
    runtime::copy_on(*stream_of(stream), rows_of(dst, dpitch, src, spitch, width, height),
                     direction_of(kind));
  });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return guard(__func__, [&] { runtime::memset_now(memset_of(devPtr, maxCount, value, count)); });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream) {
  return guard(__func__,
               [&] { runtime::memset_on(*stream_of(stream), memset_of(devPtr, maxCount, value, count)); });
}
