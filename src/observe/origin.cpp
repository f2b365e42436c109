// Which line of the user's program a call is for.
#include <mutex>
#include <optional>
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

  // A thread with no frame of the user's, such as autograd's, works for the last line that had one.
  Origin python_origin() {
    const std::lock_guard lock(mutex_);
    std::optional<PythonFrame> innermost;
    observe::visit_python_frames([&](const PythonFrame& frame) {
      if (!innermost) innermost = frame;
      if (file_of(frame).library) return true;
      last_users_ = site_of(frame);
      return false;
    });
    if (last_users_ != nullptr) return last_users_;
    if (innermost) last_librarys_ = site_of(*innermost);
    return last_librarys_;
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
