// A Map, made ready to run: dead values dropped, functions looked up and registers chosen.
#pragma once

#include <span>
#include <vector>

#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"
#include "cpu/tile_iterator.h"
#include "device/map.h"

namespace foothill::cpu {

// The compute type of what an `apply` works on.
DType argument_type(const Map& map, const Instruction& instruction);

class Program {
 public:
  struct Step {
    Instruction::Kind kind;
    std::array<int16_t, 3> arguments;
    int16_t operand;
    int16_t last_use;   // -1 if no store needs it
    int16_t slot;       // its register; a store has one only if its value is invariant
    int16_t stored_by;  // a store that it may write for, skipping its register; or -1
    bool invariant;     // the same on every tile
    int64_t width;      // of the operand's elements, or of the constant
    BlockFunction function;
    Converter narrow;  // from the argument's compute type to the instruction's dtype; null if they are one
    Converter widen;   // from that dtype to its compute type; likewise
    DType value_type;
    Scalar constant;
  };

  Program(const Map& map, const TileIterator& iterator);

  std::span<const Step> steps() const { return steps_; }
  int registers() const { return registers_; }

 private:
  void mark_uses(const Map& map, int index, int stores);
  void resolve(const Map& map, int index, const TileIterator& iterator);
  void choose_registers();
  void choose_direct_store();

  int count_;
  std::vector<Step> steps_;
  int registers_ = 0;
};

}  // namespace foothill::cpu
