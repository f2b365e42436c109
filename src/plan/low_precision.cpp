#include "plan/low_precision.h"

#include <algorithm>
#include <utility>

#include "base/small_float.h"
#include "device/collective.h"
#include "device/host_kernel.h"
#include "device/map.h"
#include "device/nibble_copy.h"
#include "device/zero_fill.h"

namespace foothill {
namespace {

using Kind = Instruction::Kind;

constexpr double kFp16Max = 65504;

ElementUse element_use_of(const Launch& launch) { return kernel_for(launch)->element_use(launch); }

bool is_packed(const Operand& operand) { return bits_of(operand.view.dtype) == 4; }

// The view without the repeats that broadcasting makes.
View distinct(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = std::min<int64_t>(view.shape[axis], 1);
  }
  return view;
}

void append_unpacked(Launch step, std::vector<Launch>& steps, std::vector<int64_t>& bytes) {
  std::vector<Launch> packings;
  for (Operand& operand : step.operands) {
    if (!is_packed(operand)) continue;
    const View packed = distinct(operand.view);
    View codes = View::dense(nullptr, packed.shape, DType::u8);
    const auto temporary = Storage::temporary(static_cast<int32_t>(bytes.size()));
    bytes.push_back(codes.numel());
    if (codes.numel() > 0 && operand.access != Access::write) {
      steps.push_back({NibbleCopy::kName,
                       NibbleCopy{},
                       {{packed, Access::read, operand.storage}, {codes, Access::write, temporary}}});
    }
    if (codes.numel() > 0 && operand.access != Access::read) {
      packings.push_back({NibbleCopy::kName,
                          NibbleCopy{},
                          {{codes, Access::read, temporary}, {packed, Access::write, operand.storage}}});
    }
    for (int axis = 0; axis < codes.rank(); ++axis) {
      if (codes.shape[axis] != operand.view.shape[axis]) codes.strides[axis] = 0;
    }
    codes.shape = operand.view.shape;
    operand = {codes, operand.access, temporary};
  }
  steps.push_back(std::move(step));
  std::ranges::move(packings, std::back_inserter(steps));
}

int16_t append(std::vector<Instruction>& program, const Instruction& instruction) {
  program.push_back(instruction);
  return static_cast<int16_t>(program.size() - 1);
}

// A value that rounds to fp16 as `value` does, except that it never gives infinity.
int16_t append_clamp(std::vector<Instruction>& program, int16_t value) {
  if (program[value].value_type() != DType::f32) {
    value = append(program, {.kind = Kind::convert, .dtype = DType::f16, .arguments = {value, -1, -1}});
  }
  for (const auto& [function, limit] :
       {std::pair(Function::minimum, kFp16Max), std::pair(Function::maximum, -kFp16Max)}) {
    const int16_t bound = append(program, {.kind = Kind::constant, .dtype = DType::f32, .constant = limit});
    value = append(
        program,
        {.kind = Kind::apply, .function = function, .dtype = DType::f32, .arguments = {value, bound, -1}});
  }
  return value;
}

bool rounds_to_fp16(const Instruction& instruction) {
  return instruction.dtype == DType::f16 &&
         (instruction.kind == Kind::store || instruction.kind == Kind::convert);
}

void saturate(Map& map) {
  if (std::ranges::none_of(map.program, rounds_to_fp16)) return;
  std::vector<Instruction> program;
  std::vector<int16_t> places;
  for (Instruction instruction : map.program) {
    for (int16_t& argument : instruction.arguments) {
      if (argument >= 0) argument = places[argument];
    }
    int16_t& value = instruction.arguments[0];
    // A number that is only an argument, as in x == inf, is no result.
    if (rounds_to_fp16(instruction) &&
        (instruction.kind == Kind::store || program[value].kind != Kind::constant)) {
      value = append_clamp(program, value);
    }
    places.push_back(append(program, instruction));
  }
  map.program = std::move(program);
}

Launch clamp_in_place(const Operand& operand) {
  Map map{.shape = operand.view.shape,
          .program = {{.kind = Kind::load, .dtype = DType::f16, .operand = 0},
                      {.kind = Kind::store, .dtype = DType::f16, .operand = 1, .arguments = {0, -1, -1}}}};
  saturate(map);
  return {Map::kName,
          std::move(map),
          {{operand.view, Access::read, operand.storage}, {operand.view, Access::write, operand.storage}}};
}

}  // namespace

bool computes_on_low_bits(const Launch& launch) {
  const auto is_low_bit = [](const Operand& operand) { return kLowBit.has(operand.view.dtype); };
  return std::ranges::any_of(launch.operands, is_low_bit) && launch.primitive != Map::kName &&
         element_use_of(launch) == ElementUse::computes;
}

bool needs_unpacking(const Launch& step) {
  return std::ranges::any_of(step.operands, is_packed) && element_use_of(step) != ElementUse::opaque;
}

void unpack_nibbles(std::vector<Launch>& steps, std::vector<int64_t>& bytes) {
  if (std::ranges::none_of(steps, needs_unpacking)) return;
  for (Launch& step : std::exchange(steps, {})) {
    if (!needs_unpacking(step)) {
      steps.push_back(std::move(step));
    } else if (step.primitive == Copy::kName) {
      steps.push_back({NibbleCopy::kName, NibbleCopy{}, std::move(step.operands)});
    } else {
      append_unpacked(std::move(step), steps, bytes);
    }
  }
}

void saturate_fp16(std::vector<Launch>& steps) {
  for (Launch& step : std::exchange(steps, {})) {
    std::vector<Launch> clamps;
    if (step.primitive == Map::kName) {
      if (!is_large_zero_fill(step)) saturate(std::any_cast<Map&>(step.attributes));
    } else if (step.primitive == HostKernel::kName) {
      std::any_cast<HostKernel&>(step.attributes).saturates = true;
    } else if (element_use_of(step) != ElementUse::moves) {
      for (const Operand& operand : step.operands) {
        if (operand.access != Access::read && operand.view.dtype == DType::f16 && operand.view.numel() > 0) {
          clamps.push_back(clamp_in_place(operand));
        }
      }
    }
    steps.push_back(std::move(step));
    std::ranges::move(clamps, std::back_inserter(steps));
  }
}

}  // namespace foothill
