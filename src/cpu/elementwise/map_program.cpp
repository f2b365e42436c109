#include "cpu/elementwise/map_program.h"

#include <algorithm>

namespace foothill::cpu {

using Kind = Instruction::Kind;

DType argument_type(const Map& map, const Instruction& instruction) {
  const bool has_condition = instruction.kind == Kind::apply && instruction.function == Function::select;
  return map.program[instruction.arguments[has_condition ? 1 : 0]].value_type();
}

Program::Program(const Map& map, const TileIterator& iterator) : count_(map.program.size()), steps_(count_) {
  int stores = 0;
  for (int index = 0; index < count_; ++index) {
    const Instruction& instruction = map.program[index];
    steps_[index] = {.kind = instruction.kind,
                     .arguments = instruction.arguments,
                     .operand = instruction.operand,
                     .last_use = -1,
                     .slot = -1,
                     .stored_by = -1,
                     .value_type = instruction.value_type(),
                     .constant = instruction.constant};
    stores += instruction.kind == Kind::store ? 1 : 0;
  }
  for (int index = count_ - 1; index >= 0; --index) mark_uses(map, index, stores);
  for (int index = 0; index < count_; ++index) resolve(map, index, iterator);
  choose_registers();
  choose_direct_store();
}

void Program::mark_uses(const Map& map, int index, int stores) {
  Step& step = steps_[index];
  if (step.kind == Kind::store) {
    // A store rounds by itself. But a loaded value may be memory that another store has overwritten.
    const Instruction& value = map.program[step.arguments[0]];
    if (value.kind == Kind::convert && value.dtype == map.program[index].dtype &&
        (stores == 1 || steps_[value.arguments[0]].kind != Kind::load)) {
      step.arguments[0] = value.arguments[0];
    }
    step.last_use = count_;
  }
  if (step.last_use < 0) return;
  for (const int argument : step.arguments) {
    if (argument < 0) break;
    int16_t& last_use = steps_[argument].last_use;
    last_use = std::max<int16_t>(last_use, step.kind == Kind::store ? count_ : index);
  }
}

void Program::resolve(const Map& map, int index, const TileIterator& iterator) {
  Step& step = steps_[index];
  const Instruction& instruction = map.program[index];
  const DType dtype = instruction.dtype;
  if (step.last_use < 0) return;
  step.width = bytes_of(dtype);
  step.invariant = step.kind != Kind::load || iterator.is_constant(step.operand);
  for (const int argument : step.arguments) step.invariant &= argument < 0 || steps_[argument].invariant;
  if (step.kind == Kind::apply) {
    step.function = block_function(instruction.function, argument_type(map, instruction));
  }
  if (step.kind == Kind::convert || step.kind == Kind::store) {
    const DType from = steps_[step.arguments[0]].value_type;
    if (from != dtype || step.kind == Kind::convert) step.narrow = converter(from, dtype);
  }
  if (step.kind != Kind::store && dtype != compute_type(dtype)) {
    step.widen = converter(dtype, compute_type(dtype));
  }
}

void Program::choose_registers() {
  const Scratch<int16_t> free(count_);
  int free_count = 0;
  for (int index = 0; index < count_; ++index) {
    Step& step = steps_[index];
    if (step.last_use < 0 || (step.kind == Kind::store && !step.invariant)) continue;
    step.slot = step.invariant || free_count == 0 ? registers_++ : free[--free_count];
    for (int place = 0; place < 3 && step.arguments[place] >= 0; ++place) {
      const Step& argument = steps_[step.arguments[place]];
      const bool repeated =
          std::count(step.arguments.begin(), step.arguments.begin() + place, step.arguments[place]) > 0;
      if (argument.last_use == index && !argument.invariant && !repeated) {
        free[free_count++] = argument.slot;
      }
    }
  }
}

// Only the last value may go straight to memory, since nothing is loaded after it.
void Program::choose_direct_store() {
  int last = count_ - 1;
  while (steps_[last].kind == Kind::store || steps_[last].last_use < 0) --last;
  for (int index = last + 1; index < count_; ++index) {
    const Step& store = steps_[index];
    if (store.kind == Kind::store && store.arguments[0] == last && store.narrow == nullptr &&
        !steps_[last].invariant) {
      steps_[last].stored_by = index;
    }
  }
}

}  // namespace foothill::cpu
