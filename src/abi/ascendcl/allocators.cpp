// A client's allocator, from which a card's by-name operators take their workspace. Foothill's bring their
// own, so only the handles are kept.
#include "abi/ascendcl/entry.h"
#include "abi/streams.h"
#include "acl/acl_rt_allocator.h"
#include "base/host/per_process.h"
#include "runtime/handles.h"

using namespace foothill;
using abi::guard;

namespace {

struct AllocatorDesc {
  static constexpr std::string_view kNoun = "allocator descriptor";
};

auto& descriptors() { return per_process<runtime::HandleTable<AllocatorDesc>>(); }

template <class Part>
aclError set(std::string_view call, aclrtAllocatorDesc desc, Part* part) {
  return guard(call, [&] {
    descriptors().at(desc);
    if (part == nullptr) fail(Status::invalid_argument, "The second argument is null.");
  });
}

}  // namespace

aclrtAllocatorDesc aclrtAllocatorCreateDesc() {
  return abi::guard_or<void*>(nullptr, __func__,
                              [] { return descriptors().add(std::make_shared<AllocatorDesc>()); });
}

aclError aclrtAllocatorDestroyDesc(aclrtAllocatorDesc desc) {
  return guard(__func__, [&] { descriptors().remove(desc); });
}

aclError aclrtAllocatorSetObjToDesc(aclrtAllocatorDesc desc, aclrtAllocator allocator) {
  return set(__func__, desc, allocator);
}

aclError aclrtAllocatorSetAllocFuncToDesc(aclrtAllocatorDesc desc, aclrtAllocatorAllocFunc func) {
  return set(__func__, desc, func);
}

aclError aclrtAllocatorSetAllocAdviseFuncToDesc(aclrtAllocatorDesc desc, aclrtAllocatorAllocAdviseFunc func) {
  return set(__func__, desc, func);
}

aclError aclrtAllocatorSetFreeFuncToDesc(aclrtAllocatorDesc desc, aclrtAllocatorFreeFunc func) {
  return set(__func__, desc, func);
}

aclError aclrtAllocatorSetGetAddrFromBlockFuncToDesc(aclrtAllocatorDesc desc,
                                                     aclrtAllocatorGetAddrFromBlockFunc func) {
  return set(__func__, desc, func);
}

aclError aclrtAllocatorRegister(aclrtStream stream, aclrtAllocatorDesc desc) {
  return guard(__func__, [&] {
    abi::stream_of(stream);
    descriptors().at(desc);
  });
}

// MindSpore has destroyed the stream by then.
aclError aclrtAllocatorUnregister(aclrtStream /*stream*/) { return ACL_SUCCESS; }
