// Which line of the user's program a call is for.

#include <array>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/host/per_process.h"
#include "base/text.h"
#include "device/call.h"
#include "observe/origin/backward_pass.h"
#include "observe/origin/native_frames.h"
#include "observe/origin/python_frames.h"

namespace foothill {

struct Site {
  const std::string* file = nullptr;  // of Python or a kernel's source; null for native code
  uintptr_t place = 0;                // the line, or the instruction

  auto operator<=>(const Site&) const = default;
};

namespace {

using observe::PythonFrame;

bool is_library(std::string_view file) {
  for (const std::string_view part :
       {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."}) {
    if (file.find(part) != std::string_view::npos) return true;
  }
  return file.starts_with("<frozen ") || file == "<shim>";
}

class Sites {
 public:
  Origin current() {
    if (const Origin python = python_origin()) return python;
    const uintptr_t instruction = observe::native_caller();
    const std::lock_guard lock(mutex_);
    return instruction == 0 ? nullptr : intern({.place = instruction});
  }

  Origin at(std::string_view file, int line) {
    const std::lock_guard lock(mutex_);
    return intern({.file = &*kernel_files_.emplace(file).first, .place = static_cast<uintptr_t>(line)});
  }

  std::string native_line(uintptr_t instruction) {
    const std::lock_guard lock(native_mutex_);
    std::string& line = native_lines_[instruction];
    if (line.empty()) line = observe::describe_instruction(instruction);
    return line;
  }

 private:
  struct File {
    std::string name;
    bool library;
  };

  // A thread with no frame of the user's works for the caller of backward(), or else for the last line that
  // called the device.
  Origin python_origin() {
    void* const thread = observe::python_thread();
    std::unique_lock lock(mutex_);
    if (const Origin own = users_line(thread)) return last_users_ = own;
    lock.unlock();
    if (const Origin caller = caller_of_backward()) return caller;
    lock.lock();
    if (last_users_ != nullptr) return last_users_;
    observe::visit_python_frames(thread, [&](const PythonFrame& innermost) {
      last_librarys_ = site_of(innermost);
      return false;
    });
    return last_librarys_;
  }

  // Reading other threads' frames takes the interpreter's lock, so it is done once in each pass.
  Origin caller_of_backward() {
    thread_local int known_pass = -1;
    thread_local Origin caller = nullptr;
    const int pass = observe::backward_pass();
    if (pass < 0) return nullptr;
    if (std::exchange(known_pass, pass) == pass) return caller;
    int callers = 0;
    observe::visit_other_python_threads([&](void* thread) {
      bool is_in_backward = false;
      observe::visit_python_frames(thread, [&](const PythonFrame& innermost) {
        is_in_backward = innermost.function() == "_engine_run_backward";
        return false;
      });
      const std::lock_guard lock(mutex_);
      const Origin line = is_in_backward ? users_line(thread) : nullptr;
      if (line != nullptr && (callers == 0 || line != caller)) {
        caller = line;
        ++callers;
      }
    });
    if (callers != 1) caller = nullptr;
    return caller;
  }

  Origin users_line(void* thread) {
    Origin found = nullptr;
    observe::visit_python_frames(thread, [&](const PythonFrame& frame) {
      if (!file_of(frame).library) found = site_of(frame);
      return found == nullptr;
    });
    return found;
  }

  const File& file_of(const PythonFrame& frame) {
    const auto [found, is_new] = files_.try_emplace(frame.file_hash());
    if (is_new) found->second = {.name = frame.file(), .library = is_library(frame.file())};
    return found->second;
  }

  Origin site_of(const PythonFrame& frame) {
    return intern({.file = &file_of(frame).name, .place = static_cast<uintptr_t>(std::max(frame.line(), 0))});
  }

  Origin intern(const Site& site) { return &*sites_.insert(site).first; }

  std::mutex mutex_;
  std::unordered_map<int64_t, File> files_;
  std::set<std::string> kernel_files_;
  std::set<Site> sites_;
  Origin last_users_ = nullptr;
  Origin last_librarys_ = nullptr;

  std::mutex native_mutex_;
  std::unordered_map<uintptr_t, std::string> native_lines_;
};

}  // namespace

Origin current_origin() { return per_process<Sites>().current(); }

Origin origin_at(std::string_view file, int line) { return per_process<Sites>().at(file, line); }

std::string describe(Origin origin) {
  if (origin == nullptr) return {};
  if (origin->file == nullptr) return per_process<Sites>().native_line(origin->place);
  return text("{}:{}", *origin->file, origin->place);
}

}  // namespace foothill
