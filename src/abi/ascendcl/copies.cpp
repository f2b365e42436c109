// Copies and memsets.
#include "runtime/memory/copies.h"

#include <algorithm>
#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "runtime/context.h"
#include "runtime/graph/capture.h"
#include "runtime/memory/allocations.h"

using namespace foothill;
using abi::guard;
using abi::stream_of;

namespace {

using runtime::Side;

Side side_of(const void* address) {
  const auto block = runtime::allocations().at(reinterpret_cast<uintptr_t>(address));
  return block && block->kind != MemoryKind::pinned ? Side::device : Side::host;
}

runtime::Direction direction_of(const Transfer& transfer, const aclrtMemcpyKind& kind) {
  switch (abi::code_of(kind)) {
    case ACL_MEMCPY_HOST_TO_HOST: return {.from = Side::host, .to = Side::host};
    case ACL_MEMCPY_HOST_TO_DEVICE:
    case ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE: return {.from = Side::host, .to = Side::device};
    case ACL_MEMCPY_DEVICE_TO_HOST: return {.from = Side::device, .to = Side::host};
    case ACL_MEMCPY_DEVICE_TO_DEVICE:
    case ACL_MEMCPY_INNER_DEVICE_TO_DEVICE:
    case ACL_MEMCPY_INTER_DEVICE_TO_DEVICE: return {.from = Side::device, .to = Side::device};
    case ACL_MEMCPY_DEFAULT: return {.from = side_of(transfer.from), .to = side_of(transfer.to)};
    default: not_built("Copy kind {}", abi::code_of(kind));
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
void prepare_to_block() {
  if (runtime::Device* device = runtime::find_current_device()) {
    runtime::refuse_blocking_during_capture(*device, "make a blocking copy");
    runtime::faults().report_on_device(device->id());
  }
}

void blocking_copy(const Transfer& transfer, aclrtMemcpyKind kind) {
  prepare_to_block();
  runtime::copy_now(transfer, direction_of(transfer, kind));
}

void queue_copy(const Transfer& transfer, aclrtMemcpyKind kind, aclrtStream stream) {
  runtime::copy_on(*stream_of(stream), transfer, direction_of(transfer, kind));
}

Side side_in(const aclrtMemLocation& location) {
  return abi::code_of(location.type) == ACL_MEM_LOCATION_TYPE_DEVICE ? Side::device : Side::host;
}

using Copier = FunctionRef<void(const Transfer&, runtime::Direction)>;

// Each attribute holds from the copy at its index until the next one's.
struct Batch {
  void** dsts;
  size_t* destMaxs;
  void** srcs;
  size_t* sizes;
  size_t count;
  aclrtMemcpyBatchAttr* attrs;
  size_t* attrsIndexes;
  size_t numAttrs;
  size_t* failIndex;

  // Every copy is checked before the first is made.
  void run(Copier copy) const {
    size_t unwanted = 0;
    size_t& failed = failIndex == nullptr ? unwanted : *failIndex;
    failed = SIZE_MAX;
    if (dsts == nullptr || destMaxs == nullptr || srcs == nullptr || sizes == nullptr || count == 0)
      refuse_runtime_call("The batch is empty, or one of its arrays is null.");
    abi::pointee(attrs, "attrs");
    const std::span starts(&abi::pointee(attrsIndexes, "attrsIndexes"), numAttrs);
    if (starts.empty() || starts.front() != 0 || starts.back() >= count || !std::ranges::is_sorted(starts))
      refuse_runtime_call("attrsIndexes must rise from 0, and stay below numBatches.");
    const auto check = [](const Transfer& transfer, runtime::Direction direction) {
      check_copy(transfer, direction);
    };
    for (const Copier& step : {Copier(check), copy}) {
      for (size_t index = 0; index < count; ++index) {
        failed = index;
        const aclrtMemcpyBatchAttr& places =
            attrs[std::ranges::upper_bound(starts, index) - starts.begin() - 1];
        step(run_of(dsts[index], destMaxs[index], srcs[index], sizes[index]),
             {.from = side_in(places.srcLoc), .to = side_in(places.dstLoc)});
      }
    }
    failed = SIZE_MAX;
  }
};

}  // namespace

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind) {
  return guard(__func__, [&] { blocking_copy(run_of(dst, destMax, src, count), kind); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream) {
  return guard(__func__, [&] { queue_copy(run_of(dst, destMax, src, count), kind, stream); });
}

// The condition is that pageable memory is copied before the call returns, as it always is here.
aclError aclrtMemcpyAsyncWithCondition(void* dst, size_t destMax, const void* src, size_t count,
                                       aclrtMemcpyKind kind, aclrtStream stream) {
  return guard(__func__, [&] { queue_copy(run_of(dst, destMax, src, count), kind, stream); });
}

aclError aclrtMemcpyBatch(void** dsts, size_t* destMaxs, void** srcs, size_t* sizes, size_t numBatches,
                          aclrtMemcpyBatchAttr* attrs, size_t* attrsIndexes, size_t numAttrs,
                          size_t* failIndex) {
  return guard(__func__, [&] {
    prepare_to_block();
    Batch{dsts, destMaxs, srcs, sizes, numBatches, attrs, attrsIndexes, numAttrs, failIndex}.run(
        [](const Transfer& transfer, runtime::Direction direction) { copy_now(transfer, direction); });
  });
}

aclError aclrtMemcpyBatchAsync(void** dsts, size_t* destMaxs, void** srcs, size_t* sizes, size_t numBatches,
                               aclrtMemcpyBatchAttr* attrs, size_t* attrsIndexes, size_t numAttrs,
                               size_t* failIndex, aclrtStream stream) {
  return guard(__func__, [&] {
    const auto queue = stream_of(stream);
    Batch{dsts, destMaxs, srcs, sizes, numBatches, attrs, attrsIndexes, numAttrs, failIndex}.run(
        [&](const Transfer& transfer, runtime::Direction direction) {
          copy_on(*queue, transfer, direction);
        });
  });
}

aclError aclrtMemcpy2d(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                       aclrtMemcpyKind kind) {
  return guard(__func__, [&] { blocking_copy(rows_of(dst, dpitch, src, spitch, width, height), kind); });
}

aclError aclrtMemcpy2dAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                            size_t height, aclrtMemcpyKind kind, aclrtStream stream) {
  return guard(__func__, [&] { queue_copy(rows_of(dst, dpitch, src, spitch, width, height), kind, stream); });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return guard(__func__, [&] { runtime::memset_now(memset_of(devPtr, maxCount, value, count)); });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream) {
  return guard(__func__,
               [&] { runtime::memset_on(*stream_of(stream), memset_of(devPtr, maxCount, value, count)); });
}
