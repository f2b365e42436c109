#include "observe/origin/native_frames.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <sstream>
#include <unordered_map>

#include "base/host/per_process.h"
#include "base/text.h"

namespace foothill::observe {
namespace {

struct Binary {
  std::filesystem::path path;
  uintptr_t base = 0;
};

Binary binary_at(uintptr_t address) {
  Dl_info info;
  link_map* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(address), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) ==
      0) {
    return {};
  }
  std::error_code ignored;
  return {.path = std::filesystem::canonical(*map->l_name == '\0' ? "/proc/self/exe" : map->l_name, ignored),
          .base = map->l_addr};
}

bool is_library_code(uintptr_t address) {
  const std::filesystem::path path = binary_at(address).path;
  const std::string name = path.filename();
  return path.parent_path() == binary_at(reinterpret_cast<uintptr_t>(&native_caller)).path.parent_path() ||
         name.starts_with("libc.so") || name.starts_with("libstdc++.so");
}

class Instructions {
 public:
  bool is_users(uintptr_t address) {
    std::unique_lock lock(mutex_);
    if (const auto found = known_.find(address); found != known_.end()) return found->second;
    lock.unlock();  // the loader has a lock of its own, under which a static constructor may call us
    const bool users = !is_library_code(address);
    lock.lock();
    return known_[address] = users;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uintptr_t, bool> known_;
};

_Unwind_Reason_Code stop_at_user(_Unwind_Context* frame, void* result) {
  int interrupted = 0;
  const uintptr_t next = _Unwind_GetIPInfo(frame, &interrupted);
  if (next == 0) return _URC_END_OF_STACK;
  // A return address may belong to the line after the call.
  const uintptr_t address = interrupted != 0 ? next : next - 1;
  if (!per_process<Instructions>().is_users(address)) return _URC_NO_REASON;
  *static_cast<uintptr_t*>(result) = address;
  return _URC_END_OF_STACK;
}

std::string shell_quoted(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string output_of(const std::string& command) {
  std::string output;
  // NOLINTNEXTLINE(bugprone-command-processor): the one word that varies is quoted
  FILE* pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) return output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  pclose(pipe);
  return output;
}

}  // namespace

uintptr_t native_caller() {
  uintptr_t address = 0;
  _Unwind_Backtrace(stop_at_user, &address);
  return address;
}

std::string describe_instruction(uintptr_t address) {
  const Binary binary = binary_at(address);
  const uintptr_t offset = address - binary.base;
  // One line for each inlined call, from the innermost outwards.
  std::istringstream lines(
      output_of(text("addr2line -i -e {} {:#x} 2>/dev/null", shell_quoted(binary.path.native()), offset)));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("??") || line.ends_with('?') || line.starts_with("/usr/include/")) continue;
    return line.substr(0, line.rfind(" (discriminator"));
  }
  return text("{}+{:#x}", binary.path.native(), offset);
}

}  // namespace foothill::observe
