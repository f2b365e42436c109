// Sums, extremes, prefix sums and softmax. They are taken in fp32, and sums by pairs.
#include <cmath>

#include "kernel/ascendc/lanes.h"

namespace foothill::ascendc::inline v1 {
namespace {

float identity_of(Fold fold) { return fold == Fold::sum ? 0 : fold == Fold::max ? -INFINITY : INFINITY; }

void apply(Function function, float* to, const float* a, const float* b, int64_t count) {
  const std::array<const void*, 2> operands = {a, b};
  tile_math().function(function, DType::f32)(to, operands.data(), count);
}

Function function_of(Fold fold) {
  return fold == Fold::sum ? Function::add : fold == Fold::max ? Function::maximum : Function::minimum;
}

float combined(Fold fold, float a, float b) {
  if (fold == Fold::sum) return a + b;
  return (fold == Fold::max ? b > a : b < a) || std::isnan(b) ? b : a;
}

// `room` takes half of them, rounded up.
float folded(Fold fold, const float* values, int64_t count, float* room) {
  constexpr int64_t kFewestForVectors = 32;
  for (; count > 1; values = room) {
    const int64_t half = count / 2;
    if (count >= kFewestForVectors) {
      apply(function_of(fold), room, values, values + count - half, half);
    } else {
      for (int64_t index = 0; index < half; ++index)
        room[index] = combined(fold, values[index], values[count - half + index]);
    }
    if (count % 2 != 0) room[half] = values[half];
    count -= half;
  }
  return count == 0 ? identity_of(fold) : values[0];
}

// Of the first that has the value.
uint32_t index_of(float value, const float* values, int64_t count) {
  return std::find_if(values, values + count,
                      [&](float each) { return each == value || (std::isnan(each) && std::isnan(value)); }) -
         values;
}

// One repeat, with the identity in the lanes that are masked off.
Register load_floats(const LaneWalk& walk, const Strided& from, int64_t repeat, Fold fold, float* values) {
  Register given;
  walk.load(from, repeat, given);
  convert(values, DType::f32, given.bytes.data(), dtype_of(from.tensor), walk.per_repeat());
  for (int lane = 0; lane < walk.per_repeat(); ++lane)
    values[lane] = walk.has(repeat, lane) ? values[lane] : identity_of(fold);
  return given;
}

// The index is stored as an integer of the value's width, or alone as one of 4 bytes.
void write_result(Core& core, const Local& to, int64_t offset, float value, uint32_t index, Order order,
                  bool is_unwritten) {
  const int64_t width = width_of(to);
  const int64_t bytes = order == Order::only_value ? width : order == Order::only_index ? 4 : 2 * width;
  std::byte* const result = core.write(to, offset * bytes, bytes);
  if (order != Order::only_index)
    convert(result + (order == Order::index_value ? width : 0), dtype_of(to), &value, DType::f32, 1);
  if (order != Order::only_value)
    std::memcpy(result + (order == Order::value_index ? width : 0), &index,
                order == Order::only_index ? 4 : width);
  if (is_unwritten) core.checker->mark(result, bytes, true);
}

void expect_floats(const Core& core, const Local& to, const Local& from, int64_t alignment = kBlockBytes) {
  core.expect(from, kVectorFloats);
  core.expect_aligned(from);
  core.expect_aligned(to, alignment);
}

float read_statistic(Core& core, const Local& tensor, int64_t row) {
  float value = 0;
  read_floats(core, tensor, row * kBlockBytes / width_of(tensor), &value, 1);
  return value;
}

void write_statistic(Core& core, const Local& tensor, int64_t row, float value) {
  if (tensor.buffer == nullptr) return;
  std::array<float, kBlockBytes / 2> block;
  block.fill(value);
  write_floats(core, tensor, row * kBlockBytes / width_of(tensor), block.data(),
               kBlockBytes / width_of(tensor));
}

}  // namespace

void fold_repeats(const Call& call, Fold fold, int group, const Strided& to, const Strided& from,
                  const Lanes& lanes, Order order) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    core.expect(from.tensor, kVectorFloats);
    const LaneWalk walk(core, lanes, bits_of(dtype_of(from.tensor)));
    if (walk.repeats() > 0) expect_floats(core, to.tensor, from.tensor, width_of(to.tensor));
    const int size = group == 0 ? walk.per_repeat() : group;
    const int results = walk.per_repeat() / size;
    for (int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
      std::array<float, kMaxLanes / 2> values;
      std::array<float, kMaxLanes / 4> room;
      const Register given = load_floats(walk, from, repeat, fold, values.data());
      for (int first = 0; first < walk.lanes_in(repeat); first += size) {
        bool takes_part = false;
        bool is_unwritten = false;
        for (int lane = first; lane < first + size && (core.checker || !takes_part); ++lane) {
          takes_part |= walk.has(repeat, lane);
          is_unwritten |= given.unwritten[lane];
        }
        if (!takes_part) continue;
        const float value = folded(fold, &values[first], size, room.data());
        const uint32_t index = order == Order::only_value ? 0 : index_of(value, values.data(), size);
        write_result(core, to.tensor, repeat * to.repeat * results + first / size, value, index, order,
                     is_unwritten);
      }
    }
  });
}

void fold_all(const Call& call, Fold fold, const Local& to, const Strided& from, const Lanes& lanes,
              bool with_index) {
  Core::enter(call, Issue::library_awaited, [&](Core& core) {
    expect_floats(core, to, from.tensor, width_of(to));
    const LaneWalk walk(core, lanes, bits_of(dtype_of(from.tensor)));
    const std::optional<int64_t> flat = walk.repeats() == 0 ? 0 : walk.flat_count(from);
    const int64_t count = flat.value_or(walk.repeats() * walk.per_repeat());
    if (flat) core.address(from.tensor, 0, count * width_of(to));
    const Scratch<float> room(count + count / 2 + 1);
    const float* values = room.get();
    bool is_unwritten = false;
    if (flat && dtype_of(to) == DType::f32) {
      values = reinterpret_cast<const float*>(core.read(from.tensor, 0, count * width_of(to)));
    } else if (flat) {
      read_floats(core, from.tensor, 0, room.get(), count);
    }
    for (int64_t repeat = 0; !flat && repeat < walk.repeats(); ++repeat)
      is_unwritten |=
          load_floats(walk, from, repeat, fold, &room[repeat * walk.per_repeat()]).unwritten.any();
    const float value = folded(fold, values, count, &room[count]);
    write_result(core, to, 0, value, with_index ? index_of(value, values, count) : 0,
                 with_index ? Order::value_index : Order::only_value, is_unwritten);
  });
}

void fold_rows(const Call& call, Fold fold, const Local& to, const Matrix& from, bool averages) {
  Core::enter(call, Issue::library, [&](Core& core) {
    expect_floats(core, to, from.tensor, width_of(to));
    core.address(from.tensor, 0, from.columns * width_of(to));
    const Scratch<float> values(from.columns);
    for (int64_t row = 0; row < from.rows; ++row) {
      read_floats(core, from.tensor, row * from.pitch, values.get(), from.columns);
      const float value = folded(fold, values.get(), from.columns, values.get()) /
                          static_cast<float>(averages ? from.columns : 1);
      write_floats(core, to, row, &value, 1);
    }
  });
}

void fold_columns(const Call& call, Fold fold, const Local& to, const Matrix& from) {
  Core::enter(call, Issue::library, [&](Core& core) {
    expect_floats(core, to, from.tensor);
    core.address(to, 0, from.columns * width_of(to));
    const Scratch<float> results(from.columns);
    const Scratch<float> values(from.columns);
    std::fill_n(results.get(), from.columns, identity_of(fold));
    for (int64_t row = 0; row < from.rows; ++row) {
      read_floats(core, from.tensor, row * from.pitch, values.get(), from.columns);
      apply(function_of(fold), results.get(), results.get(), values.get(), from.columns);
    }
    write_floats(core, to, 0, results.get(), from.columns);
  });
}

void prefix_sums(const Call& call, const Local& to, const Local* last, const Matrix& from, bool along_rows) {
  Core::enter(call, Issue::library_awaited, [&](Core& core) {
    expect_floats(core, to, from.tensor);
    core.address(to, 0, from.columns * width_of(to));
    const Scratch<float> sums(from.columns);
    const Scratch<float> values(from.columns);
    std::fill_n(sums.get(), from.columns, 0.0F);
    for (int64_t row = 0; row < from.rows; ++row) {
      read_floats(core, from.tensor, row * from.pitch, values.get(), from.columns);
      core.has_read_unwritten();  // a row's padding spoils only itself
      for (int64_t column = 0; column < from.columns; ++column)
        sums[column] = values[column] + (!along_rows ? sums[column] : column > 0 ? sums[column - 1] : 0);
      write_floats(core, to, row * from.pitch, sums.get(), from.columns);
    }
    if (last != nullptr) write_floats(core, *last, 0, sums.get(), from.columns);
  });
}

void softmax(const Call& call, const SoftmaxOperands& operands, const Matrix& from) {
  Core::enter(call, Issue::library, [&](Core& core) {
    expect_floats(core, operands.to, from.tensor);
    core.address(from.tensor, 0, from.columns * width_of(from.tensor));
    const bool updates = operands.earlier_max.buffer != nullptr;
    const Scratch<float> values(from.columns);
    const Scratch<float> room(from.columns);
    const auto apply_scalar = [&](Function function, float scalar) {
      std::fill_n(room.get(), from.columns, scalar);
      apply(function, values.get(), values.get(), room.get(), from.columns);
    };
    for (int64_t row = 0; row < from.rows; ++row) {
      const float earlier_max = updates ? read_statistic(core, operands.earlier_max, row) : -INFINITY;
      const float earlier_sum = updates ? read_statistic(core, operands.earlier_sum, row) : 0;
      read_floats(core, from.tensor, row * from.pitch, values.get(), from.columns);
      const float max =
          combined(Fold::max, earlier_max, folded(Fold::max, values.get(), from.columns, room.get()));
      apply_scalar(Function::sub, max);
      apply(Function::exp, values.get(), values.get(), nullptr, from.columns);
      const float rescale = updates ? std::exp(earlier_max - max) : 0;
      const float sum = folded(Fold::sum, values.get(), from.columns, room.get()) + rescale * earlier_sum;
      if (operands.divides) apply_scalar(Function::div, sum);
      write_floats(core, operands.to, row * from.pitch, values.get(), from.columns);
      write_statistic(core, operands.max, row, max);
      write_statistic(core, operands.sum, row, sum);
      if (updates) write_statistic(core, operands.rescale, row, rescale);
    }
  });
}

}  // namespace foothill::ascendc::inline v1
