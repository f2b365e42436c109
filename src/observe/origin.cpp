// Which line of the user's program a call is for.
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/per_process.h"
#include "base/text.h"
#include "device/call.h"
#include "observe/native_frames.h"
#include "observe/python_frames.h"

namespace foothill {

struct Site {
  const std::string* file = nullptr;  // of Python source; null for native code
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

bool is_main_thread() {
  thread_local const bool is_it = gettid() == getpid();
  return is_it;
}

bool is_autograd_thread() {
  thread_local const bool is_it = [] {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return std::string_view(name.data()).starts_with("pt_autograd");
  }();
  return is_it;
}

class Sites {
 public:
  Origin current() {
    if (const Origin python = python_origin()) return python;
    const uintptr_t instruction = observe::native_caller();
    const std::lock_guard lock(mutex_);
    return instruction == 0 ? nullptr : lasting({.place = instruction});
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

  // A thread with no frame of the user's works for the last line that had one. Autograd's threads work for
  // the one that is waiting in backward(), which is known if no other has ever called from the user's code.
  Origin python_origin() {
    void* const thread = observe::python_thread();
    const std::lock_guard lock(mutex_);
    if (find_users_line(thread)) {
      only_main_thread_ &= is_main_thread();
      main_thread_ = only_main_thread_ ? thread : nullptr;
    } else if (is_autograd_thread()) {
      find_users_line(main_thread_);
    }
    if (last_users_ != nullptr) return last_users_;
    observe::visit_python_frames(thread, [&](const PythonFrame& innermost) {
      last_librarys_ = site_of(innermost);
      return false;
    });
    return last_librarys_;
  }

  bool find_users_line(void* thread) {
    bool found = false;
    observe::visit_python_frames(thread, [&](const PythonFrame& frame) {
      found = !file_of(frame).library;
      if (found) last_users_ = site_of(frame);
      return !found;
    });
    return found;
  }

  const File& file_of(const PythonFrame& frame) {
    const auto [found, is_new] = files_.try_emplace(frame.file_hash());
    if (is_new) found->second = {.name = frame.file(), .library = is_library(frame.file())};
    return found->second;
  }

  Origin site_of(const PythonFrame& frame) {
    return lasting(
        {.file = &file_of(frame).name, .place = static_cast<uintptr_t>(std::max(frame.line(), 0))});
  }

  Origin lasting(const Site& site) { return &*sites_.insert(site).first; }

  std::mutex mutex_;
  std::unordered_map<int64_t, File> files_;
  std::set<Site> sites_;
  Origin last_users_ = nullptr;
  Origin last_librarys_ = nullptr;
  bool only_main_thread_ = true;
  void* main_thread_ = nullptr;

  std::mutex native_mutex_;
  std::unordered_map<uintptr_t, std::string> native_lines_;
};

}  // namespace

Origin current_origin() { return per_process<Sites>().current(); }

std::string describe(Origin origin) {
  if (origin == nullptr) return {};
  if (origin->file == nullptr) return per_process<Sites>().native_line(origin->place);
  return text("{}:{}", *origin->file, origin->place);
}

}  // namespace foothill
