// Loading and launching users' kernels.
#include <map>

#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "base/host/files.h"
#include "base/host/per_process.h"
#include "kernel/launch.h"
#include "runtime/handles.h"

using namespace foothill;
using abi::guard;

namespace {

struct Loaded {
  static constexpr std::string_view kNoun = kernel::Module::kNoun;

  explicit Loaded(std::span<const std::byte> binary) : module(binary) {}

  kernel::Module module;
  std::mutex mutex;
  std::map<std::string, runtime::Handle> functions;
};

struct Handles {
  runtime::HandleTable<Loaded> binaries;
  runtime::HandleTable<const kernel::Function> functions;
};

Handles& handles() { return per_process<Handles>(); }

template <class T>
std::span<const T> items(const T* first, size_t count, std::string_view name) {
  return count == 0 ? std::span<const T>() : std::span(&abi::pointee(first, name), count);
}

runtime::Handle load(std::span<const std::byte> binary, const aclrtBinaryLoadOptions* options) {
  if (options != nullptr) {
    for (const aclrtBinaryLoadOption& option : items(options->options, options->numOpt, "options->options")) {
      const int type = abi::code_of(option.type);
      if (type != ACL_RT_BINARY_LOAD_OPT_LAZY_LOAD && type != ACL_RT_BINARY_LOAD_OPT_MAGIC)
        not_built("Loading a binary with option {}", type);
    }
  }
  return handles().binaries.add(std::make_shared<Loaded>(binary));
}

runtime::Handle function_in(Loaded& loaded, const std::string& name) {
  auto function = loaded.module.function(name);
  const std::lock_guard lock(loaded.mutex);
  runtime::Handle& handle = loaded.functions[name];
  if (handle == nullptr) handle = handles().functions.add(std::move(function));
  return handle;
}

}  // namespace

aclError aclrtBinaryLoadFromData(const void* data, size_t length, const aclrtBinaryLoadOptions* options,
                                 aclrtBinHandle* binHandle) {
  return abi::answer(__func__, binHandle, "binHandle", [&] {
    return load(items(static_cast<const std::byte*>(data), length, "data"), options);
  });
}

aclError aclrtBinaryLoadFromFile(const char* binPath, aclrtBinaryLoadOptions* options,
                                 aclrtBinHandle* binHandle) {
  return abi::answer(__func__, binHandle, "binHandle", [&] {
    const std::string bytes = contents_of(&abi::pointee(binPath, "binPath"));
    if (bytes.empty()) fail(Status::invalid_file, "{} cannot be read, or is empty.", binPath);
    return load(std::as_bytes(std::span(bytes)), options);
  });
}

aclError aclrtBinaryUnLoad(aclrtBinHandle binHandle) {
  return guard(__func__, [&] {
    const std::shared_ptr<Loaded> loaded = handles().binaries.remove(binHandle);
    const std::lock_guard lock(loaded->mutex);
    for (const auto& [name, function] : loaded->functions) handles().functions.try_remove(function);
  });
}

aclError aclrtBinaryGetFunction(aclrtBinHandle binHandle, const char* kernelName,
                                aclrtFuncHandle* funcHandle) {
  return abi::answer(__func__, funcHandle, "funcHandle", [&] {
    return function_in(*handles().binaries.at(binHandle), &abi::pointee(kernelName, "kernelName"));
  });
}

// A card's launcher would only print a failure and go on, so even an unknown entry waits for its launch to
// fail.
extern "C" aclError aclrtBinaryGetFunctionByEntry(aclrtBinHandle binHandle, uint64_t funcEntry,
                                                  aclrtFuncHandle* funcHandle) {
  return abi::answer(__func__, funcHandle, "funcHandle", [&] {
    const std::shared_ptr<Loaded> loaded = handles().binaries.at(binHandle);
    return function_in(*loaded, std::string(loaded->module.name_of_entry(funcEntry)));
  });
}

aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle funcHandle, uint32_t numBlocks, aclrtStream stream,
                                       aclrtLaunchKernelCfg* cfg, void* hostArgs, size_t argsSize,
                                       aclrtPlaceHolderInfo* /*placeHolderArray*/, size_t placeHolderNum) {
  return guard(__func__, [&] {
    if (placeHolderNum != 0) not_built("A placeholder among a kernel's arguments");
    if (cfg != nullptr) {
      for (const aclrtLaunchKernelAttr& attribute : items(cfg->attrs, cfg->numAttrs, "cfg->attrs")) {
        const int id = abi::code_of(attribute.id);
        if (id != ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE && id != ACL_RT_LAUNCH_KERNEL_ATTR_DYN_UBUF_SIZE)
          not_built("Launching a kernel with attribute {}", id);
      }
    }
    kernel::launch(handles().functions.at(funcHandle), numBlocks,
                   items(static_cast<const std::byte*>(hostArgs), argsSize, "hostArgs"),
                   *abi::stream_of(stream));
  });
}

// torch_npu's DVM writes these into the arguments of a kernel, whose launch then fails.
extern "C" aclError aclrtGetFunctionAddr(aclrtFuncHandle funcHandle, void** aicAddr, void** aivAddr) {
  return abi::answer(__func__, aicAddr, "aicAddr", [&] {
    handles().functions.at(funcHandle);
    return abi::pointee(aivAddr, "aivAddr") = nullptr;
  });
}

aclError aclrtGetHardwareSyncAddr(void** addr) {
  static uint64_t unused = 0;
  return abi::answer(__func__, addr, "addr", [] { return &unused; });
}

// Clients register their binaries for a card as they start, and do not survive a failure. Only the launch
// fails.
extern "C" aclError rtDevBinaryRegister(const void* /*binary*/, void** handle) {
  static char unused = 0;
  return abi::answer(__func__, handle, "handle", [] { return &unused; });
}

extern "C" aclError rtFunctionRegister(void* /*handle*/, const void* /*stub*/, const char* /*stubName*/,
                                       const void* /*kernelInfo*/, uint32_t /*mode*/) {
  return ACL_SUCCESS;
}
