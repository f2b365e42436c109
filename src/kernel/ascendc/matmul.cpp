// The Matmul object's products, on the back end's.
#include "kernel/ascendc/elements.h"

namespace foothill::ascendc::inline v1 {
namespace {

// In fp32, this many products of int8 add up exactly.
constexpr int64_t kExactDepth = 1024;

const std::byte* read(Core& core, const CubeOperand& matrix, int64_t offset, int64_t count) {
  const int64_t width = width_of(matrix.local);
  return matrix.local.buffer != nullptr ? core.read(matrix.local, offset * width, count * width)
                                        : core.read(matrix.global, offset * width, count * width);
}

// The part of a factor that a product uses, as a matrix that the back end takes.
class Factor {
 public:
  Factor(Core& core, const CubeOperand& matrix, int64_t rows, int64_t columns) {
    const bool flips = matrix.is_transposed;
    const int64_t lines = flips ? columns : rows;
    const int64_t length = flips ? rows : columns;
    const int64_t first_line = flips ? matrix.column : matrix.row;
    const int64_t first = flips ? matrix.row : matrix.column;
    const DType dtype = dtype_of(matrix.local);
    const bool is_copied = matrix.is_fractal || dtype == DType::i8 || matrix.pitch < length;
    // A fractal matrix lies in strips one block wide.
    const int64_t strip = kBlockBytes / bytes_of(dtype);
    const auto offset_of = [&](int64_t line, int64_t at) {
      return matrix.is_fractal
                 ? ((first + at) / strip * matrix.pitch + first_line + line) * strip + (first + at) % strip
                 : (first_line + line) * matrix.pitch + first + at;
    };
    read(core, matrix, offset_of(lines - 1, length - 1), 1);
    if (is_copied) copy_.emplace(lines * length);
    view_ = {.shape = {rows, columns}, .dtype = is_copied ? DType::f32 : dtype};
    const int64_t pitch = is_copied ? length : matrix.pitch;
    view_.strides = flips ? Dims{1, pitch} : Dims{pitch, 1};
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t at = 0, count = 0; at < length; at += count) {
        count = matrix.is_fractal ? std::min(length - at, strip - (first + at) % strip) : length;
        const std::byte* const run = read(core, matrix, offset_of(line, at), count);
        if (view_.base == nullptr)
          view_.base = is_copied ? reinterpret_cast<std::byte*>(copy_->get()) : const_cast<std::byte*>(run);
        if (is_copied) widen(&(*copy_)[line * length + at], run, dtype, count);
      }
    }
  }

  // Along the axis that is summed.
  View part(int axis, int64_t first, int64_t count) const {
    View view = view_;
    view.base += bytes_of(view.dtype, first * view.strides[axis]);
    view.shape[axis] = count;
    return view;
  }

 private:
  static void widen(float* to, const std::byte* from, DType dtype, int64_t count) {
    if (dtype != DType::i8) return convert(to, DType::f32, from, dtype, count);
    std::copy_n(reinterpret_cast<const int8_t*>(from), count, to);
  }

  std::optional<Scratch<float>> copy_;
  View view_;
};

// A fractal result lies in strips of 16 columns, whatever its dtype.
void store_row(Core& core, const Product& product, int64_t row, const std::byte* values) {
  constexpr int64_t kStrip = 16;
  const CubeOperand& c = product.c;
  const int64_t width = width_of(c.local);
  for (int64_t done = 0, count = 0; done < product.columns; done += count) {
    const int64_t column = c.column + done;
    count = c.is_fractal ? std::min(product.columns - done, kStrip - column % kStrip) : product.columns;
    const int64_t offset =
        c.is_fractal ? (column / kStrip * c.pitch + row) * kStrip + column % kStrip : row * c.pitch + column;
    if (c.local.buffer != nullptr) {
      std::memcpy(core.write(c.local, offset * width, count * width), values + done * width, count * width);
    } else {
      store(core, c.global, offset * width, values + done * width, count * width, product.atomic,
            dtype_of(c.local));
    }
  }
}

template <class Sum>
void finish(Core& core, const Product& product, Sum* sums, DType wide) {
  const CubeOperand& c = product.c;
  const int64_t columns = product.columns;
  const Scratch<Sum> bias(columns);
  const Scratch<double> scaled(columns);
  const Scratch<std::byte> line(columns * width_of(c.local));
  if (product.has_bias)
    convert(bias.get(), wide, read(core, product.bias, product.bias.column, columns),
            dtype_of(product.bias.local), columns);
  for (int64_t row = 0; row < product.rows; ++row, sums += columns) {
    for (int64_t column = 0; product.has_bias && column < columns; ++column) sums[column] += bias[column];
    if (wide == DType::i64 && c.local.type != Type::i32) {
      for (int64_t column = 0; column < columns; ++column)
        scaled[column] = static_cast<double>(sums[column]) * product.scale;
      convert(line.get(), dtype_of(c.local), scaled.get(), DType::f64, columns);
    } else {
      convert(line.get(), dtype_of(c.local), sums, wide, columns);
    }
    store_row(core, product, c.row + row, line.get());
  }
}

}  // namespace

void multiply(const Call& call, const Product& product) {
  Core::enter(call, Issue::drained, [&](Core& core) {
    core.expect(product.a.local, kModelFloats | kI8);
    core.expect(product.b.local, dtype_of(product.a.local));
    core.expect(product.c.local, kModelFloats | kI32);
    const auto [rows, columns, depth] = std::tuple(product.rows, product.columns, product.depth);
    core.require(rows >= 0 && columns >= 0 && depth >= 0, "Its shape is {} by {} by {}.", rows, columns,
                 depth);
    if (rows == 0 || columns == 0 || depth == 0) return;
    const Factor a(core, product.a, rows, depth);
    const Factor b(core, product.b, depth, columns);
    core.has_read_unwritten();
    const Scratch<float> sums(rows * columns);
    const View c = View::dense(reinterpret_cast<std::byte*>(sums.get()), {rows, columns}, DType::f32);
    const auto multiply_part = [&](int64_t first, int64_t count) {
      const View left = a.part(1, first, count);
      const View right = b.part(0, first, count);
      core.math.product(left, right, c, false, product.hf32 && product.a.local.type == Type::f32)(
          left.base, right.base, c.base);
    };
    if (product.a.local.type != Type::i8) {
      multiply_part(0, depth);
      return finish(core, product, sums.get(), DType::f32);
    }
    std::vector<int64_t> totals(rows * columns);
    for (int64_t first = 0; first < depth; first += kExactDepth) {
      multiply_part(first, std::min(kExactDepth, depth - first));
      for (int64_t index = 0; index < rows * columns; ++index)
        totals[index] += static_cast<int64_t>(sums[index]);
    }
    finish(core, product, totals.data(), DType::i64);
  });
}

}  // namespace foothill::ascendc::inline v1
