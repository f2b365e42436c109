#include "kernel/binary.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "base/chip.h"
#include "base/error.h"
#include "base/host/files.h"
#include "base/host/toolkit.h"
#include "device/tile_math.h"

namespace foothill::kernel {
namespace {

constexpr std::string_view kMagic = "FOOTHILL";

// A file that has no name on any disk, so a crash leaves nothing behind.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents) : descriptor_(memfd_create("foothill-kernel", MFD_CLOEXEC)) {
    if (descriptor_ >= 0 && write(descriptor_, contents.data(), contents.size()) == std::ssize(contents))
      return;
    const std::string cause = std::generic_category().message(errno);
    close(descriptor_);
    fail(Status::out_of_memory, "The host has no room for a kernel's code: {}.", cause);
  }
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  // dlopen takes a path that it has seen for the library that it loaded then, and descriptors are reused. So
  // each path spells a new number, with "/" and "/." for its bits.
  std::string new_path() const {
    static std::atomic<uint64_t> next = 1;
    std::string path = "/proc/self/fd";
    for (uint64_t bits = next++; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "/." : "//.";
    return text("{}/{}", path, descriptor_);
  }

 private:
  int descriptor_;
};

bool has_trailer(std::string_view bytes) {
  return bytes.size() >= kMagic.size() + sizeof(uint64_t) && bytes.ends_with(kMagic);
}

nlohmann::json manifest_of(std::string_view bytes) {
  uint64_t length = 0;
  if (!has_trailer(bytes)) refuse_runtime_call("The kernel's binary is not from Foothill's bisheng.");
  bytes.remove_suffix(kMagic.size() + sizeof length);
  std::memcpy(&length, bytes.end(), sizeof length);
  if (length > bytes.size()) refuse_runtime_call("The kernel's binary is cut short.");
  return nlohmann::json::parse(bytes.substr(bytes.size() - length));
}

bool is_for_this_host(const nlohmann::json& manifest) {
  static const std::string& compiler =
      *new std::string(contents_of(toolkit_path("share/kernel_compiler.id")));
  return manifest.at("compiler") == compiler && manifest.at("target") == tile_math().target();
}

// Triton's and Inductor's caches outlive Foothill's versions, and are shared between machines.
std::string compiled_again(std::string_view bytes) {
  const MemoryFile input(bytes);
  const MemoryFile output("");
  const MemoryFile errors("");
  lseek(input.descriptor(), 0, SEEK_SET);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors.descriptor(), STDERR_FILENO);
  std::string program = toolkit_path("compiler/bin/recompile");
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  while (failure == 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  std::string binary = contents_of(output.new_path());
  if (!binary.ends_with(kMagic) || !is_for_this_host(manifest_of(binary))) {
    refuse_runtime_call(
        "The kernel is from another version of Foothill or another processor, and could not be compiled "
        "again. {}",
        failure == 0 ? contents_of(errors.new_path()) : std::generic_category().message(failure));
  }
  return binary;
}

}  // namespace

bool Binary::is_ours(std::span<const std::byte> bytes) {
  return has_trailer({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

Binary::Binary(std::span<const std::byte> bytes) {
  std::string_view code(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  manifest_ = manifest_of(code);
  if (const Chip& built_for = find_chip(manifest_.at("chip").get<std::string>());
      built_for.family != chip().family) {
    refuse_runtime_call("The kernel was compiled for {}, but the device is {}.", built_for.name, chip().name);
  }
  std::string fresh;
  if (!is_for_this_host(manifest_)) {
    code = fresh = compiled_again(code);
    manifest_ = manifest_of(code);
  }
  void* const library = dlopen(MemoryFile(code).new_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse_runtime_call("The kernel's code does not load: {}", dlerror());
  library_.reset(library, dlclose);
}

std::shared_ptr<void> Binary::symbol(const char* name) const {
  void* const address = dlsym(library_.get(), name);
  if (address == nullptr) refuse_runtime_call("The kernel's code lacks {}.", name);
  return {library_, address};
}

}  // namespace foothill::kernel
