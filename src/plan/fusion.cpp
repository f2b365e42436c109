// Records elementwise work so that a chain of it becomes one Map, and its values never reach memory.
#include <algorithm>

#include "base/error.h"
#include "base/settings.h"
#include "base/small_float.h"
#include "device/map.h"
#include "plan/overlap.h"
#include "plan/passes.h"
#include "plan/records.h"

namespace foothill {
namespace {

// How many later steps a Map is compared with before it is left alone, which keeps planning linear.
constexpr int kLookBack = 16;
constexpr size_t kLongestProgram = 128;
constexpr size_t kUsualProgram = 8;
constexpr size_t kUsualOperands = 3;

std::vector<Instruction>& program_of(Launch& step) { return std::any_cast<Map&>(step.attributes).program; }

int append(Launch& step, const Instruction& instruction) {
  std::vector<Instruction>& program = program_of(step);
  program.push_back(instruction);
  return static_cast<int>(program.size() - 1);
}

int append_conversion(Launch& step, int value, DType dtype) {
  return append(step, {.kind = Instruction::Kind::convert,
                       .dtype = dtype,
                       .arguments = {static_cast<int16_t>(value), -1, -1}});
}

int append_load(Launch& step, const Operand& operand) {
  const std::vector<Instruction>& program = program_of(step);
  for (size_t value = 0; value < program.size(); ++value) {
    const Instruction& earlier = program[value];
    if (earlier.kind == Instruction::Kind::load && earlier.dtype == operand.view.dtype &&
        identical(step.operands[earlier.operand], operand)) {
      return static_cast<int>(value);
    }
  }
  step.operands.push_back(operand);
  return append(step, {.kind = Instruction::Kind::load,
                       .dtype = operand.view.dtype,
                       .operand = static_cast<int16_t>(step.operands.size() - 1)});
}

bool writes_nothing(const Launch& step) {
  return std::ranges::all_of(step.operands,
                             [](const Operand& operand) { return operand.access == Access::read; });
}

}  // namespace

// The Map that has this very tensor as a value, or -1.
int Plan::map_holding(const Tensor& tensor) const {
  if (!tensor.storage_.is_temporary() || temporaries_[tensor.storage_.index].step < 0) return -1;
  const Temporary& temporary = temporaries_[tensor.storage_.index];
  const Map& map = steps_[temporary.step].as<Map>();
  const bool whole = tensor.shape() == map.shape && tensor.view_.is_dense() &&
                     tensor.dtype() == map.program[temporary.value].dtype;
  return whole ? temporary.step : -1;
}

int Plan::start_map(const Dims& shape) {
  Launch& step = steps_.emplace_back(Launch{Map::kName, Map{.shape = shape}});
  step.operands.reserve(kUsualOperands);
  program_of(step).reserve(kUsualProgram);
  return static_cast<int>(steps_.size() - 1);
}

// Makes a Map the last step, if nothing after it cares. Returns its new place, or -1.
int Plan::sink(int step) {
  const int last = static_cast<int>(steps_.size() - 1);
  if (step == last) return step;
  if (last - step > kLookBack) return -1;
  for (int later = step + 1; later <= last; ++later) {
    for (const Operand& operand : steps_[step].operands) {
      if (conflicts(operand, steps_[later])) return -1;
    }
  }
  std::rotate(steps_.begin() + step, steps_.begin() + step + 1, steps_.end());
  for (Temporary& temporary : temporaries_) {
    if (temporary.step >= step) temporary.step = temporary.step == step ? last : temporary.step - 1;
  }
  return last;
}

int Plan::choose_map(const Dims& shape, std::span<const Tensor* const> arguments) {
  if (steps_.empty() || !settings().elide) return start_map(shape);
  int step = -1;
  for (const Tensor* argument : arguments) {
    if (argument->shape() == shape) step = std::max(step, map_holding(*argument));
  }
  // Unrelated work joins an unfinished Map too, for the sake of a * b + c * d.
  if (step < 0 && steps_.back().primitive == Map::kName && writes_nothing(steps_.back())) {
    step = static_cast<int>(steps_.size() - 1);
  }
  if (step < 0) return start_map(shape);
  const Map& map = steps_[step].as<Map>();
  bool joins = map.shape == shape && map.program.size() < kLongestProgram;
  for (const Tensor* argument : arguments) {
    if (!joins || argument->is_literal() || map_holding(*argument) == step) continue;
    const Operand loaded = use(*argument, Access::read);
    joins = !conflicts(loaded, steps_[step]);
  }
  step = joins ? sink(step) : -1;
  return step >= 0 ? step : start_map(shape);
}

int Plan::value_in(int step, const Tensor& tensor, DType working) {
  const DType held = compute_type(tensor.dtype());
  int value = -1;
  if (tensor.is_literal()) {
    // PyTorch takes a number to the 16-bit floats through f32. The smaller ones round once.
    const DType given = kSmallFloats.has(tensor.dtype()) ? tensor.literal_.dtype() : held;
    value = append(steps_[step],
                   {.kind = Instruction::Kind::constant, .dtype = given, .constant = tensor.literal_});
    if (tensor.dtype() != held) value = append_conversion(steps_[step], value, tensor.dtype());
  } else if (map_holding(tensor) == step) {
    value = temporaries_[tensor.storage_.index].value;
  } else {
    const Dims& shape = steps_[step].as<Map>().shape;
    value = append_load(steps_[step], tensor.shape() == shape ? use(tensor, Access::read)
                                                              : use(tensor.broadcast(shape), Access::read));
  }
  return held == working ? value : append_conversion(steps_[step], value, working);
}

Tensor Plan::result_of(int step, int value, DType dtype) {
  Tensor result = empty(steps_[step].as<Map>().shape, dtype);
  temporaries_.back().step = step;
  temporaries_.back().value = value;
  return result;
}

Tensor Plan::apply(Function function, std::span<const Tensor* const> arguments, DType working, DType result) {
  Dims shape = arguments[0]->shape();
  for (const Tensor* argument : arguments) {
    check_invariant(argument->present(), "An absent tensor was used.");
    if (argument->rank() > 0 && argument->shape() != shape) {
      shape = broadcast_shapes(shape, argument->shape());
    }
  }
  const int step = choose_map(shape, arguments);
  Instruction instruction{.kind = Instruction::Kind::apply, .function = function, .dtype = result};
  for (size_t index = 0; index < arguments.size(); ++index) {
    const bool is_condition = function == Function::select && index == 0;
    instruction.arguments[index] =
        static_cast<int16_t>(value_in(step, *arguments[index], is_condition ? DType::boolean : working));
  }
  return result_of(step, append(steps_[step], instruction), result);
}

Tensor Plan::convert(const Tensor& from, DType dtype) {
  const Tensor* argument = &from;
  const int step = choose_map(from.shape(), {&argument, 1});
  const int value = value_in(step, from, compute_type(from.dtype()));
  return result_of(step, append_conversion(steps_[step], value, dtype), dtype);
}

void Plan::store_in(int step, int value, const Operand& to) {
  Launch& launch = steps_[step];
  launch.operands.push_back(to);
  append(launch, {.kind = Instruction::Kind::store,
                  .dtype = to.view.dtype,
                  .operand = static_cast<int16_t>(launch.operands.size() - 1),
                  .arguments = {static_cast<int16_t>(value), -1, -1}});
}

bool Plan::try_store_in_producer(const Operand& to, const Tensor& from) {
  const int step = map_holding(from);
  if (step < 0 || static_cast<int>(steps_.size()) - step > kLookBack ||
      steps_[step].operands.size() >= kLongestProgram) {
    return false;
  }
  for (const Operand& operand : steps_[step].operands) {
    if (overlap(operand, to) && (operand.access != Access::read || !identical(operand, to))) return false;
  }
  for (size_t later = step + 1; later < steps_.size(); ++later) {
    if (conflicts(to, steps_[later]) || !may_store_ahead_of(steps_[later], to)) return false;
  }
  store_in(step, temporaries_[from.storage_.index].value, to);
  return true;
}

}  // namespace foothill
