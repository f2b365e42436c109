#include "kernel/triton/program.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace foothill::kernel::triton {
namespace {

thread_local Program* running = nullptr;

// MLIR's descriptor of a memref whose rank is known only at run time.
struct UnrankedMemref {
  int64_t rank;
  const int64_t* words;  // the allocation, and then as for a tile
};

View view_of(const UnrankedMemref& memref, int64_t width) {
  const DType dtype = width == 1 ? DType::u8 : width == 2 ? DType::u16 : width == 4 ? DType::u32 : DType::u64;
  return CallSpec::Operand{.dtype = dtype, .rank = static_cast<int>(memref.rank), .first_word = 1}.view(
      memref.words);
}

}  // namespace

Program::Program(const KernelLaunch& launch, std::span<const RuntimeCall> kernel_calls)
    : calls(kernel_calls), memory(launch) {
  running = this;
}

Program::~Program() {
  for (const LocalBlock& buffer : buffers) math.give_back(buffer);
  running = nullptr;
}

std::byte* Program::allocate(size_t bytes) {
  if (buffers.size() == buffers.capacity()) buffers.reserve(2 * buffers.size() + 16);
  return buffers.emplace_back(math.borrow(bytes)).address;
}

CallSpec::CallSpec(const nlohmann::json& entry)
    : entry_(entry),
      name_(entry.at("name")),
      origin_(entry.contains("file") ? origin_at(text("file"), entry.at("line")) : nullptr) {
  int word = 0;
  for (const auto& operand : entry.at("operands")) {
    const int rank = operand.value("rank", -1);
    operands_.push_back({.dtype = dtype_from_code(operand.at("dtype")), .rank = rank, .first_word = word});
    word += rank < 0 ? 1 : 2 + 2 * rank;
  }
}

bool CallSpec::flag(const char* key) const { return entry_.value(key, false); }
int64_t CallSpec::number(const char* key) const { return entry_.at(key); }
std::string CallSpec::text(const char* key) const { return entry_.at(key); }

// The compiled code links against these. A fault unwinds through it.
extern "C" {

int64_t foothill_triton_call(int64_t call, const int64_t* words) {
  Program* const program = running;
  const int64_t result = program->calls[call](*program, words);
  running = program;  // if it has waited, others have run on this thread
  return result;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are MLIR's
void* _mlir_memref_to_llvm_aligned_alloc(size_t /*alignment*/, size_t bytes) {
  return running->allocate(bytes);
}

void _mlir_memref_to_llvm_free(void* address) {
  std::vector<LocalBlock>& buffers = running->buffers;
  const auto found = std::ranges::find(buffers, address, &LocalBlock::address);
  check_invariant(found != buffers.end(), "A compiled kernel freed a buffer twice.");
  running->math.give_back(*found);
  *found = buffers.back();
  buffers.pop_back();
}

void memrefCopy(int64_t width, const UnrankedMemref* from, const UnrankedMemref* to) {
  running->math.copy(view_of(*to, width), view_of(*from, width));
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

}  // namespace foothill::kernel::triton
