#include "comm/arithmetic.h"

#include "device/backend.h"
#include "device/map.h"

namespace foothill::comm {
namespace {

using Step = Instruction::Kind;

// With one row, it only converts.
void fold(Function function, const View& to, std::span<const View> rows) {
  Map map{.shape = to.shape};
  std::vector<Operand> operands;
  const auto latest = [&] { return static_cast<int16_t>(map.program.size() - 1); };
  const auto add_operand = [&](const View& view, Access access) {
    operands.push_back({.view = view, .access = access});
    return static_cast<int16_t>(operands.size() - 1);
  };
  for (const View& row : rows) {
    const int16_t so_far = latest();
    map.program.push_back(
        {.kind = Step::load, .dtype = row.dtype, .operand = add_operand(row, Access::read)});
    if (so_far < 0) continue;
    map.program.push_back({.kind = Step::apply,
                           .function = function,
                           .dtype = compute_type(to.dtype),
                           .arguments = {so_far, latest(), -1}});
  }
  map.program.push_back({.kind = Step::store,
                         .dtype = to.dtype,
                         .operand = add_operand(to, Access::write),
                         .arguments = {latest(), -1, -1}});
  Launch launch{.primitive = Map::kName, .attributes = std::move(map), .operands = std::move(operands)};
  launch.choice = backend().prepare(launch);
  backend().run(launch);
}

}  // namespace

void combine(Reduction reduction, const View& to, std::span<const View> rows) {
  constexpr std::array kFunctions = {Function::add, Function::mul, Function::maximum, Function::minimum};
  fold(kFunctions.at(static_cast<size_t>(reduction)), to, rows);
}

void assign(const View& to, const View& from) {
  if (to.numel() == 0 || (to.base == from.base && to.dtype == from.dtype)) return;
  if (to.dtype == from.dtype) return backend().copy(to.base, from.base, to.extent().size());
  fold({}, to, {&from, 1});
}

}  // namespace foothill::comm
