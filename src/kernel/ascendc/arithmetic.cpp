// Elementwise calls, as short programs over the back end's functions.
#include "kernel/ascendc/lanes.h"

namespace foothill::ascendc::inline v1 {
namespace {

// The operands, the target as it was, two temporaries and three constants.
enum Slot : uint8_t { kA, kB, kOld, kT, kU, kZero, kOne, kBeta, kSlots };

struct Step {
  Function function;
  Slot x = kA;
  Slot y = kB;
  Slot result = kT;  // the last step's is the call's
};

struct Program {
  DTypeSet dtypes;
  std::vector<Step> steps;

  bool reads(Slot slot) const {
    return std::ranges::any_of(steps, [&](const Step& step) { return step.x == slot || step.y == slot; });
  }
};

constexpr DTypeSet kArithmetic = kVectorFloats | kI16 | kI32;
// DrivingSDK's kernels give these the bytes of a comparison's mask.
constexpr DTypeSet kBits = kTwoOrFourBytes | kI8 | kU8;
constexpr DTypeSet kShifted = kI16 | kU16 | kI32 | kU32;

// The dtypes are those that the manual lists for 910B. Neither bf16 nor 8-bit integers have arithmetic.
Program program_of(Operation operation) {
  using enum Function;
  using Op = Operation;
  constexpr Step kRelu{maximum, kT, kZero};
  switch (operation) {
    case Op::add: return {kArithmetic, {{add}}};
    case Op::sub: return {kArithmetic, {{sub}}};
    case Op::mul: return {kArithmetic, {{mul}}};
    case Op::div: return {kVectorFloats, {{div}}};
    case Op::max: return {kArithmetic, {{maximum}}};
    case Op::min: return {kArithmetic, {{minimum}}};
    case Op::bit_and: return {kBits, {{bit_and}}};
    case Op::bit_or: return {kBits, {{bit_or}}};
    case Op::bit_not: return {kBits, {{bit_not}}};
    case Op::bit_xor: return {kI16 | kU16, {{bit_xor}}};
    case Op::shift_left: return {kShifted, {{shift_left}}};
    case Op::shift_right: return {kShifted, {{shift_right}}};
    case Op::abs: return {kVectorFloats | kI16, {{abs}}};
    case Op::exp: return {kVectorFloats, {{exp}}};
    case Op::ln:
    case Op::log: return {kVectorFloats, {{log}}};
    case Op::sqrt: return {kVectorFloats, {{sqrt}}};
    case Op::rsqrt: return {kVectorFloats, {{rsqrt}}};
    case Op::reciprocal: return {kVectorFloats, {{div, kOne, kA}}};
    case Op::relu: return {kVectorFloats | kI32, {{maximum, kA, kZero}}};
    case Op::leaky_relu:
      return {kVectorFloats, {{minimum, kA, kZero}, {mul, kT, kB}, {maximum, kA, kZero, kU}, {add, kT, kU}}};
    case Op::add_relu: return {kVectorFloats | kI16, {{add}, kRelu}};
    case Op::sub_relu: return {kVectorFloats | kI16, {{sub}, kRelu}};
    case Op::multiply_add: return {kVectorFloats, {{mul}, {add, kT, kOld}}};
    case Op::fused_multiply_add: return {kVectorFloats, {{mul, kA, kOld}, {add, kT, kB}}};
    case Op::fused_multiply_add_relu: return {kVectorFloats, {{mul, kA, kOld}, {add, kT, kB}, kRelu}};
    case Op::sin: return {kVectorFloats, {{sin}}};
    case Op::cos: return {kVectorFloats, {{cos}}};
    case Op::tan: return {kVectorFloats, {{tan}}};
    case Op::asin: return {kVectorFloats, {{asin}}};
    case Op::acos: return {kVectorFloats, {{acos}}};
    case Op::atan: return {kVectorFloats, {{atan}}};
    case Op::sinh: return {kVectorFloats, {{sinh}}};
    case Op::cosh: return {kVectorFloats, {{cosh}}};
    case Op::tanh: return {kVectorFloats, {{tanh}}};
    case Op::asinh: return {kVectorFloats, {{asinh}}};
    case Op::acosh: return {kVectorFloats, {{acosh}}};
    case Op::atanh: return {kVectorFloats, {{atanh}}};
    case Op::log2: return {kVectorFloats, {{log2}}};
    case Op::log10: return {kVectorFloats, {{log10}}};
    case Op::erf: return {kVectorFloats, {{erf}}};
    case Op::erfc: return {kVectorFloats, {{erfc}}};
    case Op::sigmoid: return {kVectorFloats, {{sigmoid}}};
    case Op::silu: return {kVectorFloats, {{sigmoid}, {mul, kT, kA}}};
    case Op::swish: return {kVectorFloats, {{mul}, {sigmoid, kT}, {mul, kT, kA}}};
    case Op::swiglu: return {kVectorFloats, {{mul, kB, kBeta}, {sigmoid, kT}, {mul, kT, kB}, {mul, kT, kA}}};
    case Op::sign: return {kVectorFloats, {{sign}}};
    case Op::floor: return {kVectorFloats, {{floor}}};
    case Op::ceil: return {kVectorFloats, {{ceil}}};
    case Op::round: return {kVectorFloats, {{round}}};
    case Op::trunc: return {kVectorFloats, {{trunc}}};
    case Op::frac: return {kVectorFloats, {{trunc}, {sub, kA, kT}}};
    case Op::power: return {kVectorFloats | kI32, {{pow}}};
    case Op::fmod: return {kVectorFloats, {{fmod}}};
    case Op::clamp_min: return {kVectorFloats, {{maximum}}};
    case Op::clamp_max: return {kVectorFloats, {{minimum}}};
  }
  return {};
}

const Program& cached_program(Operation operation) {
  static const auto& all = *new std::vector<Program>([] {
    std::vector<Program> programs;
    for (int each = 0; each <= static_cast<int>(Operation::clamp_max); ++each)
      programs.push_back(program_of(static_cast<Operation>(each)));
    return programs;
  }());
  return all[static_cast<int>(operation)];
}

// Runs a program on dense elements, in chunks that stay in the cache.
class Evaluator {
 public:
  Evaluator(const TileMath& math, const Program& program, DType result)
      : math_(math), program_(program), result_(result), wide_(compute_type(result)) {
    for (size_t step = 0; step < program.steps.size(); ++step)
      functions_[step] = math.function(program.steps[step].function, wide_);
  }

  void add_input(Slot slot, DType dtype) {
    inputs_[input_count_++] = {.slot = slot,
                               .width = bytes_of(dtype),
                               .widen = dtype == wide_ ? nullptr : math_.converter(dtype, wide_)};
  }

  void set_constant(Slot slot, const void* value, DType dtype) {
    convert(&constants_[slot], wide_, value, dtype, 1);
    is_constant_[slot] = true;
  }

  void operator()(std::byte* to, const std::byte* const* from, int64_t /*first*/, int64_t count) {
    std::array<const void*, kSlots> slots{};
    for (int slot = 0; slot < kSlots; ++slot) {
      if (is_constant_[slot] && filled_ < std::min(count, kChunk))
        fill_elements(room(slot), &constants_[slot], bytes_of(wide_), std::min(count, kChunk));
      slots[slot] = room(slot);
    }
    filled_ = std::max(filled_, std::min(count, kChunk));
    const TileMath::Converter narrow = result_ == wide_ ? nullptr : math_.converter(wide_, result_);
    const size_t last = program_.steps.size() - 1;
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t length = std::min(kChunk, count - done);
      for (int input = 0; input < input_count_; ++input) {
        const auto [slot, width, widen] = inputs_[input];
        widen != nullptr ? widen(room(slot), from[input] + done * width, length)
                         : static_cast<void>(slots[slot] = from[input] + done * width);
      }
      std::byte* const target = to + bytes_of(result_, done);
      for (size_t number = 0; number <= last; ++number) {
        const Step& step = program_.steps[number];
        const std::array operands = {slots[step.x], slots[step.y]};
        functions_[number](number == last && narrow == nullptr ? target : room(step.result), operands.data(),
                           length);
      }
      if (narrow != nullptr) narrow(target, room(kT), length);
    }
  }

 private:
  static constexpr int64_t kChunk = 512;

  struct Input {
    Slot slot;
    int64_t width;
    TileMath::Converter widen;
  };

  std::byte* room(int slot) { return rooms_[slot].data(); }

  const TileMath& math_;
  const Program& program_;
  const DType result_;
  const DType wide_;
  std::array<TileMath::BlockFunction, 4> functions_{};
  std::array<Input, 3> inputs_{};
  int input_count_ = 0;
  std::array<int64_t, kSlots> constants_{};
  std::array<bool, kSlots> is_constant_{};
  int64_t filled_ = 0;
  alignas(kCacheLine) std::array<std::array<std::byte, kChunk * sizeof(int64_t)>, kSlots> rooms_;
};

// Bitwise calls take floats as their bits.
DType working_type(Operation operation, const Local& tensor) {
  const bool is_bitwise = operation >= Operation::bit_and && operation <= Operation::bit_not;
  if (!is_bitwise || !is_floating(dtype_of(tensor))) return dtype_of(tensor);
  return width_of(tensor) == 2 ? DType::u16 : DType::u32;
}

}  // namespace

void compute(const Call& call, Operation operation, const Strided& to, const Source& a, const Source* b,
             const Lanes& lanes) {
  Core::enter(call, operation < Operation::sin ? Issue::vector : Issue::library, [&](Core& core) {
    const Program& program = cached_program(operation);
    core.expect(to.tensor, program.dtypes);
    core.expect(a.tensor, program.dtypes);
    Evaluator evaluator(core.math, program, working_type(operation, to.tensor));
    std::array<const Strided*, 3> tensors{};
    size_t count = 0;
    const auto add_tensor = [&](Slot slot, const Strided& operand) {
      evaluator.add_input(slot, working_type(operation, operand.tensor));
      tensors[count++] = &operand;
    };
    for (const auto& [slot, source] : {std::pair(kA, &a), std::pair(kB, b)}) {
      if (source == nullptr) continue;
      source->is_scalar ? evaluator.set_constant(slot, &source->scalar, dtype_of(source->tensor))
                        : add_tensor(slot, *source);
    }
    if (program.reads(kOld)) add_tensor(kOld, to);
    constexpr std::array<int64_t, 2> kNumbers = {0, 1};
    if (program.reads(kZero)) evaluator.set_constant(kZero, kNumbers.data(), DType::i64);
    if (program.reads(kOne)) evaluator.set_constant(kOne, &kNumbers[1], DType::i64);
    if (b != nullptr && program.reads(kBeta)) evaluator.set_constant(kBeta, &b->scalar, DType::f32);
    const auto evaluate = [&](std::byte* result, const std::byte* const* from, int64_t first,
                              int64_t length) { evaluator(result, from, first, length); };
    LaneWalk(core, lanes, bits_of(dtype_of(to.tensor))).map(to, std::span(tensors).first(count), evaluate);
  });
}

void assign(const Call& call, const Strided& to, const Source& from, const Lanes& lanes) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    core.expect(to.tensor, kTwoOrFourBytes);
    const int64_t width = width_of(to.tensor);
    const Strided* const source = &from;
    LaneWalk(core, lanes, 8 * width)
        .map(to, {&source, from.is_scalar ? 0U : 1U},
             [&](std::byte* result, const std::byte* const* values, int64_t, int64_t count) {
               from.is_scalar ? fill_elements(result, &from.scalar, width, count)
                              : static_cast<void>(std::memmove(result, values[0], count * width));
             });
  });
}

void progression(const Call& call, const Strided& to, double first, double step, const Lanes& lanes) {
  Core::enter(call, Issue::library_awaited, [&](Core& core) {
    core.expect(to.tensor, kArithmetic);
    LaneWalk(core, lanes, 8 * width_of(to.tensor))
        .map(to, {}, [&](std::byte* result, const std::byte* const*, int64_t done, int64_t count) {
          const Scratch<double> values(count);
          for (int64_t index = 0; index < count; ++index)
            values[index] = first + static_cast<double>(done + index) * step;
          convert(result, dtype_of(to.tensor), values.get(), DType::f64, count);
        });
  });
}

}  // namespace foothill::ascendc::inline v1
