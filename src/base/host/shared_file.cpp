// The file is a memfd, which others reach through the creator's /proc/PID/fd. Linux allows that to the same
// user alone.
#include "base/host/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/host/descriptors.h"
#include "base/host/per_process.h"
#include "base/host/random_bits.h"

namespace foothill {
namespace {

struct TicketFields {
  uint64_t process : 22;  // Linux's limit
  uint64_t descriptor : 20;
  uint64_t serial : 22;  // tells it from a later file with the same two numbers
};

TicketFields fields_of(SharedFile::Ticket ticket) { return std::bit_cast<TicketFields>(ticket); }

std::string name_of(std::string_view kind, uint64_t serial) { return text("foothill-{}-{:x}", kind, serial); }

std::string last_system_error() { return std::generic_category().message(errno); }

[[noreturn]] void refused_by_system(std::string_view what) {
  fail(Status::out_of_memory, "The host refused to {} shared memory: {}.{}", what, last_system_error(),
       errno == EMFILE ? " Each shared allocation holds a file open: see `ulimit -n`." : "");
}

bool links_to(const std::string& link, std::string_view name) {
  std::error_code error;
  return std::filesystem::read_symlink(link, error) == text("/memfd:{} (deleted)", name);
}

}  // namespace

SharedFile::SharedFile(std::string_view kind, size_t bytes) {
  static std::atomic<uint32_t> next_serial = random_bits<uint32_t>();
  TicketFields fields{.process = static_cast<uint64_t>(getpid()), .serial = next_serial++};
  const std::string name = name_of(kind, fields.serial);
  descriptor_ = per_process<Descriptors>().add([&] { return memfd_create(name.c_str(), MFD_CLOEXEC); });
  if (descriptor_ < 0) refused_by_system("create");
  if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
    per_process<Descriptors>().remove(descriptor_);
    refused_by_system("size");
  }
  fields.descriptor = descriptor_;
  ticket_ = std::bit_cast<Ticket>(fields);
}

SharedFile::SharedFile(std::string_view kind, Ticket ticket) : ticket_(ticket) {
  const TicketFields fields = fields_of(ticket);
  const std::string name = name_of(kind, fields.serial);
  const std::string link = text("/proc/{}/fd/{}", creator(), uint64_t{fields.descriptor});
  // Looked at before, so that no other file is ever opened, and after, in case it was replaced in between.
  if (links_to(link, name)) {
    descriptor_ = per_process<Descriptors>().add([&] { return open(link.c_str(), O_RDWR | O_CLOEXEC); });
    if (descriptor_ < 0 && errno == EMFILE) refused_by_system("open");
    if (links_to(text("/proc/self/fd/{}", descriptor_), name)) return;
    per_process<Descriptors>().remove(descriptor_);
  }
  refuse_runtime_call(
      "Process {} does not share this. It may have freed it or ended, or run as another user or in another "
      "container.",
      creator());
}

SharedFile::~SharedFile() { per_process<Descriptors>().remove(descriptor_); }

pid_t SharedFile::creator() const { return fields_of(ticket_).process; }

void SharedFile::write(size_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written =
        pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) refused_by_system("write");
    done += std::max<ssize_t>(written, 0);
  }
}

bool SharedFile::read(size_t offset, std::span<std::byte> bytes) const {
  return pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

void SharedFile::map_over(std::byte* address, size_t bytes, size_t offset) const {
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    refused_by_system("map");
  }
}

std::shared_ptr<std::byte> SharedFile::map(size_t bytes) const {
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (address == MAP_FAILED) refused_by_system("map");
  madvise(address, bytes, MADV_DONTFORK);
  return {static_cast<std::byte*>(address), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace foothill
