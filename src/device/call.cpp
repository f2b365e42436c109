#include "device/call.h"

#include <algorithm>
#include <utility>

#include "device/observer.h"

namespace foothill {
namespace {

thread_local Call* planned = nullptr;

View memory_of(const CallArgument& argument) {
  const View& view = argument.view;
  return argument.stored_numel ? View::dense(view.base, {*argument.stored_numel}, view.dtype) : view;
}

// The reads of one argument, or its writes. Several pieces are listed as the whole.
struct Pieces {
  const View* first = nullptr;
  bool several = false;
  int64_t written = 0;  // elements

  void add(const Operand& operand) {
    if (first == nullptr) first = &operand.view;
    several |= first != &operand.view && !same_elements(*first, operand.view);
    if (operand.access == Access::write) written += operand.view.numel();
  }
};

}  // namespace

void Call::add(std::string_view argument, const View& view, Access access) {
  if (view.numel() == 0) return;
  accesses.push_back({.view = view, .access = access, .argument = arguments.size()});
  arguments.push_back({.name = std::string(argument), .view = view});
}

void Call::add_accesses_of(std::span<const Launch> launches) {
  const size_t count = arguments.size();
  std::vector<Pieces> pieces(2 * count);  // reads, then writes
  for (const Launch& launch : launches) {
    for (const Operand& operand : launch.operands) {
      if (!operand.storage.is_argument() || !operand.view.present() || operand.view.numel() == 0) continue;
      pieces[operand.storage.index + (operand.access == Access::read ? 0 : count)].add(operand);
    }
  }
  accesses.reserve(accesses.size() + pieces.size() - std::ranges::count(pieces, nullptr, &Pieces::first));
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Pieces& used = pieces[index];
    if (used.first == nullptr) continue;
    const View view = used.several ? memory_of(arguments[index % count]) : *used.first;
    const Access writing = used.written >= view.numel() ? Access::write : Access::update;
    accesses.push_back(
        {.view = view, .access = index < count ? Access::read : writing, .argument = index % count});
  }
}

std::shared_ptr<Call> observed_call(std::string_view name) {
  if (observers().empty()) return nullptr;
  constexpr size_t kUsualArguments = 4;
  auto call = std::make_shared<Call>(std::string(name), current_origin());
  call->arguments.reserve(kUsualArguments);
  return call;
}

View byte_rows(const void* address, size_t bytes, size_t rows, size_t pitch) {
  auto* const base = static_cast<std::byte*>(const_cast<void*>(address));
  const auto length = static_cast<int64_t>(bytes);
  if (rows == 1) return View::dense(base, {length}, DType::u8);
  return {.base = base,
          .shape = {static_cast<int64_t>(rows), length},
          .strides = {static_cast<int64_t>(pitch), 1},
          .dtype = DType::u8};
}

CallScope::CallScope(Call* call) : outer_(std::exchange(planned, call)) {}
CallScope::~CallScope() { planned = outer_; }

Call* current_call() { return planned; }

}  // namespace foothill
