// The file holds the pages' size, then the pages, then a record for each grant.
#include "runtime/memory/shared_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/dims.h"
#include "base/error.h"
#include "base/host/limits.h"
#include "device/backend.h"

namespace foothill::runtime {
namespace {

constexpr std::string_view kKind = "memory";
constexpr size_t kFirstPage = kLargePage;

struct Record {
  Grant grant;
  uint64_t allowed_count = 0;
  std::array<int32_t, 1000> allowed{};
};

size_t place_of(size_t bytes, uint32_t index) {
  return kFirstPage + round_up(bytes, kLargePage) + size_t{index} * sizeof(Record);
}

template <class T>
T read(const SharedFile& file, size_t place) {
  T value{};
  return file.read(place, std::as_writable_bytes(std::span(&value, 1))) ? value : T{};
}

template <class T>
void write(const SharedFile& file, size_t place, const T& value) {
  file.write(place, std::as_bytes(std::span(&value, 1)));
}

bool is_zero(std::span<const std::byte> bytes) {
  return bytes.front() == std::byte{} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

SharedPages::SharedPages(size_t bytes) : file_(kKind, place_of(bytes, 0)), bytes_(bytes) {
  write(file_, 0, bytes_);
}

SharedPages::SharedPages(SharedFile::Ticket ticket) : file_(kKind, ticket), bytes_(read<size_t>(file_, 0)) {}

// Zeros are left out, so what was never written still takes no memory.
void SharedPages::copy_from(std::byte* address, size_t bytes, size_t offset) const {
  constexpr size_t kPiece = size_t{256} << 10;
  constexpr size_t kBetweenChecks = size_t{64} << 20;
  const std::span<const std::byte> all(backend().host_address(address), bytes);
  for (size_t first = 0, copied = 0; first < bytes; first += kPiece) {
    const std::span piece = all.subspan(first, std::min(kPiece, bytes - first));
    if (is_zero(piece)) continue;
    if ((copied += kPiece) % kBetweenChecks == 0) expect_spare(kBetweenChecks);
    file_.write(kFirstPage + offset + first, piece);
  }
}

void SharedPages::attach(std::byte* address, size_t bytes, size_t offset) const {
  std::byte* const real = backend().host_address(address);
  file_.map_over(real, bytes, kFirstPage + offset);
  madvise(real, bytes, MADV_DONTFORK);
}

void SharedPages::attach_for_host(std::byte* address, size_t bytes, size_t offset) const {
  file_.map_over(backend().host_address(address), bytes, kFirstPage + offset);
  file_.map_over(address, bytes, kFirstPage + offset);
}

uint32_t SharedPages::add(const Grant& grant) {
  write(file_, place_of(bytes_, grants_), Record{.grant = grant});
  return grants_++;
}

void SharedPages::allow(uint32_t index, std::span<const int32_t> processes) const {
  auto record = read<Record>(file_, place_of(bytes_, index));
  for (const int32_t process : processes) {
    const std::span allowed = std::span(record.allowed).first(record.allowed_count);
    if (std::ranges::find(allowed, process) != allowed.end()) continue;
    if (allowed.size() == record.allowed.size())
      not_built("Sharing with more than {} named processes", allowed.size());
    record.allowed[record.allowed_count++] = process;
  }
  write(file_, place_of(bytes_, index), record);
}

void SharedPages::withdraw(uint32_t index) const { write(file_, place_of(bytes_, index), Grant{}); }

Grant SharedPages::granted(uint32_t index) const {
  const auto [grant, allowed_count, allowed] = read<Record>(file_, place_of(bytes_, index));
  if (grant.bytes == 0) refuse_runtime_call("Process {} no longer shares this memory.", file_.creator());
  const pid_t self = getpid();
  if (!grant.is_open_to_all && self != file_.creator() && std::ranges::find(allowed, self) == allowed.end()) {
    fail(Status::no_permission, "Process {} has not named this process, {}, as one that may import it.",
         file_.creator(), self);
  }
  return grant;
}

}  // namespace foothill::runtime
