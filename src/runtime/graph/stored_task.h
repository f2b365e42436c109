// A task of a graph. An update may replace it while a replay is already queued.
#pragma once

#include <memory>
#include <mutex>

#include "device/task.h"

namespace foothill::runtime {

class StoredTask {
 public:
  explicit StoredTask(Task task) : task_(std::make_shared<const Task>(std::move(task))) {}

  std::shared_ptr<const Task> current() const {
    const std::lock_guard lock(mutex_);
    return task_;
  }

  void replace(std::shared_ptr<const Task> task) {
    const std::lock_guard lock(mutex_);
    task_.swap(task);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Task> task_;
};

}  // namespace foothill::runtime
