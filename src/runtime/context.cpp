#include "runtime/context.h"

#include <map>

#include "base/host/per_process.h"
#include "runtime/exit.h"
#include "runtime/streams.h"

namespace foothill::runtime {
namespace {

std::atomic<bool> initialized = false;
std::atomic<int> default_device_id = kNoDevice;

// A primary context goes by its device's number, which needs no lock and still holds in a forked child.
struct Entered {
  int device_id = kNoDevice;
  Handle created_context = nullptr;
};

thread_local Entered entered;

struct PrimaryContexts {
  std::mutex mutex;
  std::map<int, Handle> by_device;
};

HandleTable<Context>& contexts() { return per_process<HandleTable<Context>>(); }

Handle add_context(Device& device, bool primary) {
  Handle default_stream = streams().add(std::make_shared<Stream>(device));
  return contexts().add(std::make_shared<Context>(device, default_stream, primary));
}

Handle primary_context(Device& device) {
  auto& primaries = per_process<PrimaryContexts>();
  const std::lock_guard lock(primaries.mutex);
  Handle& handle = primaries.by_device[device.id()];
  if (handle == nullptr) handle = add_context(device, /*primary=*/true);
  return handle;
}

}  // namespace

void initialize(std::optional<int> default_device) {
  if (initialized.exchange(true)) fail(Status::repeated_initialize, "The runtime is already initialized.");
  default_device_id = default_device.value_or(kNoDevice);
}

void finalize() {
  const ExitScope exiting;
  drain_all();
  initialized = false;
}

SystemOptions& process_options() {
  static SystemOptions options;
  return options;
}

void enter_device(Device& device) {
  device.set_active(true);
  entered = {.device_id = device.id()};
}

Handle create_context(Device& device) {
  entered = {.created_context = add_context(device, /*primary=*/false)};
  return entered.created_context;
}

void enter_context(Handle handle) {
  const std::shared_ptr<Context> context = contexts().at(handle);
  entered =
      context->primary ? Entered{.device_id = context->device.id()} : Entered{.created_context = handle};
}

void destroy_context(Handle handle) {
  const std::shared_ptr<Context> context = contexts().at(handle);
  if (context->primary) refuse_runtime_call("Only a context from aclrtCreateContext can be destroyed.");
  destroy_stream(context->default_stream);
  contexts().remove(handle);
  if (entered.created_context == handle) entered = {};
}

Device* find_current_device() {
  if (entered.created_context != nullptr) {
    const std::shared_ptr<Context> context = contexts().find(entered.created_context);
    return context ? &context->device : nullptr;
  }
  const int id = entered.device_id == kNoDevice ? default_device_id.load() : entered.device_id;
  return id == kNoDevice ? nullptr : &device(id);
}

Device& current_device() {
  Device* found = find_current_device();
  if (found == nullptr) {
    fail(
        Status::no_context,
        "The context is a null pointer. Call aclrtSetDevice or aclrtSetCurrentContext on this thread first.");
  }
  return *found;
}

Handle current_context_handle() {
  Device& device = current_device();
  return entered.created_context != nullptr ? entered.created_context : primary_context(device);
}

std::shared_ptr<Context> current_context() { return contexts().at(current_context_handle()); }

}  // namespace foothill::runtime
