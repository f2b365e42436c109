#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "runtime/memory/allocation_refs.h"
#include "support.h"

using namespace support;
using foothill::ByteRange;
using foothill::runtime::AllocationRefs;

namespace {

constexpr aclError kInvalid = ACL_ERROR_RT_PARAM_INVALID;
constexpr size_t kPage = 2 * kMiB;
constexpr aclrtPhysicalMemProp kOnDevice0 = {.location = {.id = 0, .type = ACL_MEM_LOCATION_TYPE_DEVICE}};

size_t resident_pages(void* address, size_t size) {
  Bytes flags(size / sysconf(_SC_PAGESIZE));
  REQUIRE(mincore(address, size, flags.data()) == 0);
  return std::ranges::count_if(flags, [](uint8_t flag) { return flag & 1; });
}

struct Addresses : Owned<aclrtReleaseMemAddress> {
  explicit Addresses(size_t size) { ok(aclrtReserveMemAddress(&handle_, size, 0, nullptr, 1)); }
};

struct Physical : Owned<aclrtFreePhysical> {
  explicit Physical(size_t size) { ok(aclrtMallocPhysical(&handle_, size, &kOnDevice0, 0)); }
};

}  // namespace

TEST_CASE("a device's whole capacity can be allocated, and is committed only when touched") {
  const size_t capacity = free_memory();
  {
    const DeviceMemory all(capacity);
    CHECK(reinterpret_cast<uintptr_t>(all.at(0)) % kPage == 0);
    CHECK(free_memory() == 0);
    ok(aclrtMemset(all, 1, 1, 1));
    CHECK(resident_pages(all, kPage) > 0);
    CHECK(resident_pages(all.at(kPage), 64 * kPage) == 0);

    void* more = nullptr;
    refused(aclrtMalloc(&more, 1, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004");
    ok(aclrtSetDevice(1));
    CHECK(free_memory() >= capacity);
    ok(aclrtSetDevice(0));
  }
  CHECK(free_memory() == capacity);
}

TEST_CASE("impossible sizes and wrong frees are refused") {
  void* address = nullptr;
  refused(aclrtMalloc(&address, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION, "free");
  refused(aclrtMallocHost(&address, SIZE_MAX), ACL_ERROR_RT_MEMORY_ALLOCATION, "host");
  refused(aclrtReserveMemAddress(&address, SIZE_MAX, 0, nullptr, 1), ACL_ERROR_RT_MEMORY_ALLOCATION, "host");
  refused(aclrtMallocPhysical(&address, SIZE_MAX, &kOnDevice0, 0), ACL_ERROR_RT_MEMORY_ALLOCATION, "free");
  refused(aclrtMalloc(&address, 0, ACL_MEM_MALLOC_HUGE_FIRST), kInvalid, "not be 0");
  CHECK(address == nullptr);

  const PinnedMemory pinned(64);
  ok(aclrtMalloc(&address, 64, ACL_MEM_MALLOC_HUGE_FIRST));
  refused(aclrtFree(static_cast<char*>(address) + 1), kInvalid, "not the start");
  refused(aclrtFree(pinned), kInvalid, "from aclrtMalloc.");
  refused(aclrtFreeHost(address), kInvalid, "from aclrtMallocHost.");
  ok(aclrtFree(address));
  refused(aclrtFree(address), kInvalid, "live allocation");
}

TEST_CASE("copies and memsets are exact at every size and alignment") {
  for (const size_t size : {size_t{1}, size_t{4097}, kMiB + 3, 5 * kMiB + 1}) {
    const DeviceMemory first(size + 2);
    const DeviceMemory second(size + 8);
    const Bytes data = pattern(size);
    upload(first.at(1), data);
    ok(aclrtMemset(second, size + 8, 0x1aa, size + 8));
    ok(aclrtMemcpy(second.at(7), size, first.at(1), size, ACL_MEMCPY_DEVICE_TO_DEVICE));
    CHECK(download(second.at(7), size) == data);
    CHECK(download(second, 7) == Bytes(7, 0xaa));
    CHECK(download(second.at(7 + size), 1) == Bytes{0xaa});

    ok(aclrtMemcpy(first.at(2), size, first.at(1), size, ACL_MEMCPY_DEVICE_TO_DEVICE));
    CHECK(download(first.at(2), size) == data);
  }
}

TEST_CASE("a bad copy or memset is refused and writes nothing") {
  const DeviceMemory memory(64);
  const PinnedMemory pinned(32);
  Bytes host(128, 9);
  constexpr auto kUp = ACL_MEMCPY_HOST_TO_DEVICE;
  refused(aclrtMemcpy(memory, 128, host.data(), 65, kUp), kInvalid, "ends after 64");
  refused(aclrtMemcpy(memory, 8, host.data(), 9, kUp), kInvalid, "destMax");
  refused(aclrtMemcpy(memory, SIZE_MAX, host.data(), SIZE_MAX, kUp), kInvalid, "address space");
  refused(aclrtMemcpy(memory, 64, nullptr, 8, kUp), ACL_ERROR_INVALID_PARAM, "src is null");
  refused(aclrtMemcpy(memory, 64, pinned, 33, kUp), kInvalid, "ends after 32");
  refused(aclrtMemcpy(memory, 64, memory.at(8), 8, kUp), kInvalid, "is device memory");
  refused(aclrtMemcpy(pinned, 32, host.data(), 8, kUp), kInvalid, "is host memory");
  refused(aclrtMemcpy(memory, 64, host.data(), 8, ACL_MEMCPY_DEVICE_TO_DEVICE), kInvalid, "src starts");
  refused(aclrtMemcpyAsync(memory.at(60), 8, host.data(), 8, kUp, nullptr), kInvalid, "ends after 4");
  refused(aclrtMemcpy2d(memory, 16, host.data(), 16, 1, 5, kUp), kInvalid, "ends after 64");
  refused(aclrtMemcpy2d(memory, 4, host.data(), 8, 8, 2, kUp), kInvalid, "pitch");
  refused(aclrtMemcpy2d(memory, SIZE_MAX / 2 + 1, host.data(), 1, 1, 3, kUp), kInvalid, "address space");
  refused(aclrtMemset(memory, 128, 1, 65), kInvalid, "ends after 64");
  refused(aclrtMemset(memory, 8, 1, 9), kInvalid, "maxCount");
  refused(aclrtMemset(host.data(), 8, 1, 8), kInvalid, "not in device memory");
  ok(aclrtMemcpy(nullptr, 0, nullptr, 0, kUp));
  CHECK(download(memory, 64) == Bytes(64, 0));
  CHECK(host == Bytes(128, 9));
}

TEST_CASE("a queued copy takes pageable memory as it was at the call") {
  const Stream stream;
  const DeviceMemory memory(8);
  Hold hold(stream);
  ok(aclrtMemcpy2dAsync(memory.at(1), 4, Bytes{1, 2, 0, 3, 4}.data(), 3, 2, 2, ACL_MEMCPY_HOST_TO_DEVICE,
                        stream));
  CHECK(download(memory, 8) == Bytes(8, 0));
  hold.release();
  Bytes result(8);
  ok(aclrtMemcpyAsync(result.data(), 8, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST, stream));
  CHECK(result == Bytes{0, 1, 2, 0, 0, 3, 4, 0});
}

TEST_CASE("a queued copy reads pinned memory when it runs") {
  const Stream stream;
  const DeviceMemory memory(4);
  const PinnedMemory pinned(4);
  Hold hold(stream);
  ok(aclrtMemcpyAsync(memory, 4, pinned, 4, ACL_MEMCPY_HOST_TO_DEVICE, stream));
  ok(aclrtMemset(pinned, 4, 6, 4));
  hold.release();
  ok(aclrtSynchronizeStream(stream));
  CHECK(download(memory, 4) == Bytes(4, 6));
}

TEST_CASE("freed memory stays mapped for queued work, but its capacity returns at once") {
  const Stream stream;
  const DeviceMemory target(kPage);
  const size_t before = free_memory();
  Hold hold(stream);
  {
    const DeviceMemory source(kPage);
    const PinnedMemory pinned(kPage);
    std::memset(pinned, 3, kPage);
    ok(aclrtMemcpyAsync(source, kPage, pinned, kPage, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    ok(aclrtMemcpyAsync(target, kPage, source, kPage, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
  }
  CHECK(free_memory() == before);
  hold.release();
  ok(aclrtSynchronizeStream(stream));
  CHECK(download(target, kPage) == Bytes(kPage, 3));
}

TEST_CASE("pins check a range against one allocation, and notice when it is freed") {
  AllocationRefs refs;
  {
    const DeviceMemory memory(100);
    refs.add({}, "empty");
    refs.add(ByteRange::at(memory, 100), "self");
    refs.check_still_allocated();
    CHECK_THROWS_WITH(refs.add(ByteRange::at(memory.at(1), 100), "out"), doctest::Contains("out spans 100"));
    CHECK_THROWS_WITH(refs.add(ByteRange::at(&refs, 1), "other"), doctest::Contains("not in device memory"));
  }
  CHECK_THROWS_WITH(refs.check_still_allocated(), doctest::Contains("were freed"));
}

TEST_CASE("adjacent mappings are one allocation, and a gap ends it") {
  const Addresses range(3 * kPage + 1);
  const Physical first(kPage);
  const Physical second(kPage);
  ok(aclrtMapMem(range, kPage, 0, first, 0));
  ok(aclrtMapMem(range.at(kPage), kPage, 0, second, 0));
  upload(range.at(kPage - 50), pattern(100));
  CHECK(download(range.at(kPage - 50), 100) == pattern(100));
  refused(aclrtMemset(range.at(2 * kPage - 1), 2, 0, 2), kInvalid, "ends after 1");

  AllocationRefs refs;
  refs.add(ByteRange::at(range, 2 * kPage), "self");
  ok(aclrtUnmapMem(range.at(kPage)));
  CHECK_THROWS_WITH(refs.check_still_allocated(), doctest::Contains("were freed"));
  refused(aclrtMemset(range.at(kPage), 1, 0, 1), kInvalid, "not in device memory");
  ok(aclrtUnmapMem(range));
}

TEST_CASE("contents belong to physical memory, and follow it to another address") {
  const size_t before = free_memory();
  const Stream stream;
  const Addresses range(4 * kPage);
  {
    const Physical physical(2 * kPage);
    ok(aclrtMapMem(range, 2 * kPage, 0, physical, 0));
    ok(aclrtMemsetAsync(range.at(kPage), kPage, 8, kPage, stream));
    ok(aclrtUnmapMem(range));
    CHECK(resident_pages(range, 2 * kPage) == 0);
    ok(aclrtMapMem(range.at(3 * kPage), kPage, kPage, physical, 0));
  }
  CHECK(download(range.at(3 * kPage), kPage) == Bytes(kPage, 8));
  CHECK(free_memory() == before - 2 * kPage);
  ok(aclrtUnmapMem(range.at(3 * kPage)));
  CHECK(free_memory() == before);
}

TEST_CASE("physical memory that is mapped twice is one, and its addresses are private again afterwards") {
  const Addresses range(2 * kPage);
  const Physical physical(kPage);
  ok(aclrtMapMem(range, kPage, 0, physical, 0));
  upload(range, pattern(100));
  ok(aclrtMapMem(range.at(kPage), kPage, 0, physical, 0));
  CHECK(download(range.at(kPage), 100) == pattern(100));
  ok(aclrtMemset(range.at(kPage), 100, 3, 100));
  CHECK(download(range, 100) == Bytes(100, 3));

  ok(aclrtUnmapMem(range));
  const Physical other(kPage);
  ok(aclrtMapMem(range, kPage, 0, other, 0));
  upload(range, pattern(100));
  CHECK(download(range.at(kPage), 100) == Bytes(100, 3));
  ok(aclrtUnmapMem(range));
  ok(aclrtUnmapMem(range.at(kPage)));
}

TEST_CASE("a bad mapping is refused") {
  const Addresses range(2 * kPage);
  const Physical physical(kPage);
  const Physical other(kPage);
  refused(aclrtMapMem(range.at(4096), kPage, 0, physical, 0), kInvalid, "multiples");
  refused(aclrtMapMem(range, 2 * kPage, 0, physical, 0), kInvalid, "do not fit");
  refused(aclrtMapMem(range.at(2 * kPage), kPage, 0, physical, 0), kInvalid, "reserved range");
  refused(aclrtMapMem(range, kPage, 0, range, 0), kInvalid, "not a live physical");
  refused(aclrtUnmapMem(range), kInvalid, "not the start of a mapping");
  ok(aclrtMapMem(range, kPage, 0, physical, 0));
  refused(aclrtMapMem(range, kPage, 0, other, 0), kInvalid, "already mapped");
  refused(aclrtReleaseMemAddress(range), kInvalid, "still has memory mapped");
  refused(aclrtFree(range), kInvalid, "aclrtMalloc");
  ok(aclrtUnmapMem(range));
}
