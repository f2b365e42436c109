#include "observe/origin/python_tensors.h"

#include <memory>

#include "observe/origin/python_frames.h"

namespace foothill::observe {
namespace {

struct Api {
  int (*take_lock)() = python_symbol<int()>("PyGILState_Ensure");
  void (*release_lock)(int) = python_symbol<void(int)>("PyGILState_Release");
  void* (*locals)() = python_symbol<void*()>("PyEval_GetLocals");
  void* (*values)(void*) = python_symbol<void*(void*)>("PyMapping_Values");
  int64_t (*size)(void*) = python_symbol<int64_t(void*)>("PySequence_Size");
  void* (*item)(void*, int64_t) = python_symbol<void*(void*, int64_t)>("PySequence_GetItem");
  int (*is_instance)(void*, void*) = python_symbol<int(void*, void*)>("PyObject_IsInstance");
  void* (*attribute)(void*, const char*) = python_symbol<void*(void*, const char*)>("PyObject_GetAttrString");
  void* (*call)(void*, const char*, const char*,
                ...) = python_symbol<void*(void*, const char*, const char*, ...)>("PyObject_CallMethod");
  void* (*modules)() = python_symbol<void*()>("PyImport_GetModuleDict");
  void* (*find)(void*, const char*) = python_symbol<void*(void*, const char*)>("PyDict_GetItemString");
  uint64_t (*number)(void*) = python_symbol<uint64_t(void*)>("PyLong_AsUnsignedLongLong");
  void (*release)(void*) = python_symbol<void(void*)>("Py_DecRef");
  void* (*error)() = python_symbol<void*()>("PyErr_Occurred");
  void (*clear_error)() = python_symbol<void()>("PyErr_Clear");
  void* tuple_type = python_symbol<void>("PyTuple_Type");
  void* list_type = python_symbol<void>("PyList_Type");
};

const Api& api() {
  static const Api functions;
  return functions;
}

using Object = std::unique_ptr<void, void (*)(void*)>;

// Takes a new reference. Null stands for a failure, which is forgotten.
Object owned(void* object) {
  if (object == nullptr) api().clear_error();
  return {object, api().release};
}

Object called(const Object& object, const char* method) {
  return owned(object ? api().call(object.get(), method, nullptr) : nullptr);
}

void add_storages(void* sequence, void* tensor_type, int depth, std::vector<ByteRange>& storages) {
  for (int64_t index = 0, count = api().size(sequence); index < count; ++index) {
    const Object item = owned(api().item(sequence, index));
    const auto is_a = [&](void* type) { return item && api().is_instance(item.get(), type) == 1; };
    if (depth > 0 && (is_a(api().tuple_type) || is_a(api().list_type)))
      add_storages(item.get(), tensor_type, depth - 1, storages);
    if (!is_a(tensor_type)) continue;
    const Object storage = called(item, "untyped_storage");
    const Object address = called(storage, "data_ptr");
    const Object bytes = called(storage, "nbytes");
    if (!address || !bytes) continue;
    const uintptr_t begin = api().number(address.get());
    storages.push_back({begin, begin + api().number(bytes.get())});
  }
}

// torch_npu gives up the interpreter's lock for a launch, and holds no other, so it is safe to take it again.
// That is not known of other callers.
bool is_called_by_a_launcher() {
  bool found = false;
  visit_python_frames(python_thread(), [&](const PythonFrame& innermost) {
    const std::string file = innermost.file();
    found = file.find("/triton/") != std::string::npos || file.find("/_inductor/") != std::string::npos;
    return false;
  });
  return found;
}

class InterpreterLock {
 public:
  InterpreterLock() = default;
  InterpreterLock(const InterpreterLock&) = delete;
  ~InterpreterLock() { api().release_lock(state_); }

 private:
  int state_ = api().take_lock();
};

}  // namespace

std::vector<ByteRange> storages_in_python_frame() {
  std::vector<ByteRange> storages;
  if (!is_called_by_a_launcher()) return storages;
  const InterpreterLock lock;
  if (api().error() != nullptr) return storages;
  void* const torch = api().find(api().modules(), "torch");
  void* const variables = api().locals();
  if (torch != nullptr && variables != nullptr) {
    const Object tensor_type = owned(api().attribute(torch, "Tensor"));
    const Object values = owned(api().values(variables));
    if (tensor_type && values) add_storages(values.get(), tensor_type.get(), /*depth=*/2, storages);
  }
  api().clear_error();
  return storages;
}

}  // namespace foothill::observe
