// Handles given to callers are numbers that are never reused, so a stale or invented one is only unknown.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace foothill::runtime {

using Handle = void*;

// Distinct across all tables, and from every handle that a parent process gave out before forking.
Handle new_handle();

// T::kNoun names the kind of object in messages.
template <class T>
class HandleTable {
 public:
  Handle add(std::shared_ptr<T> object) {
    Handle handle = new_handle();
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  // Null if the handle is unknown.
  std::shared_ptr<T> find(Handle handle) const {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  std::shared_ptr<T> at(Handle handle) const {
    std::shared_ptr<T> object = find(handle);
    if (!object) unknown(handle);
    return object;
  }

  // Null if the handle is unknown.
  std::shared_ptr<T> try_remove(Handle handle) {
    const std::lock_guard lock(mutex_);
    auto node = objects_.extract(handle);
    return node.empty() ? nullptr : std::move(node.mapped());
  }

  std::shared_ptr<T> remove(Handle handle) {
    std::shared_ptr<T> object = try_remove(handle);
    if (!object) unknown(handle);
    return object;
  }

  std::vector<std::shared_ptr<T>> all() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<T>> objects;
    objects.reserve(objects_.size());
    for (const auto& [handle, object] : objects_) objects.push_back(object);
    return objects;
  }

 private:
  [[noreturn]] static void unknown(Handle handle) {
    refuse_runtime_call("{} is not a live {}: it was destroyed, or this process never created it.", handle,
                        T::kNoun);
  }

  mutable std::mutex mutex_;
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace foothill::runtime
