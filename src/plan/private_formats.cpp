#include "plan/private_formats.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "plan/plan.h"

namespace foothill {
namespace {

constexpr int64_t kBlock = 16;
constexpr int64_t kBlockBits = 256;

// Every format stores a tensor of [rows, channels, depth, plane], with the channels cut into blocks of C0.
//   images:   [rows, depth, C1, plane, C0]
//   fractals: [depth, C1, plane, rows padded to 16, C0]
// FRACTAL_NZ is the fractal of a matrix's rows and columns, with its batch as the depth.
class Layout {
 public:
  Layout(Format format, const Dims& shape, int64_t c0)
      : matrix_(is_matrix(format)),
        volume_(is_volume(format)),
        fractal_(format != Format::nc1hwc0 && format != Format::ndc1hwc0),
        c0_(c0),
        shape_(shape) {
    // A vector is a column to the matrix formats, and a list of channels to the others.
    if (!matrix_ && shape_.size() < 4) shape_.insert(0, 1);
    while (shape_.size() < (matrix_ ? 2 : 4)) shape_.push_back(1);
  }

  static bool is_volume(Format format) {
    return format == Format::ndc1hwc0 || format == Format::fractal_z_3d;
  }
  static bool is_matrix(Format format) {
    return format != Format::nc1hwc0 && format != Format::fractal_z && !is_volume(format);
  }

  Dims storage_shape() const {
    const int64_t row_blocks = ceil_div(rows(), kBlock);
    if (matrix_) return shape_.first(shape_.size() - 2).joined({c1(), row_blocks, kBlock, c0_});
    if (fractal_) return {depth() * c1() * plane(), row_blocks, kBlock, c0_};
    const Dims outer = volume_ ? Dims{rows(), depth(), c1()} : Dims{rows(), c1()};
    return outer.joined(shape_.last(2)).joined({c0_});
  }

  // `plain` is dense, but for the order of its axes.
  void load(const Tensor& storage, const Tensor& plain) const {
    for_each_piece(plain, storage, [](const Tensor& to, const Tensor& from) { to.plan().write(to, from); });
  }

  // What the storage of `plain` holds.
  Tensor image_of(const Tensor& plain) const {
    Plan& plan = plain.plan();
    Tensor image = plan.empty(storage_shape(), plain.dtype());
    if (image.numel() > plain.numel()) {
      // Zero bits, as not every dtype has the value 0.
      constexpr std::array<std::byte, 16> kZero{};
      plan.write(image, plan.constant(kZero.data(), {}, plain.dtype()).broadcast(image.shape()));
    }
    for_each_piece(plain, image, [](const Tensor& from, const Tensor& to) { to.plan().write(to, from); });
    return image;
  }

 private:
  int64_t rows() const { return shape_[matrix_ ? shape_.size() - 2 : 0]; }
  int64_t channels() const { return matrix_ ? shape_.back() : shape_[1]; }
  int64_t depth() const {
    return matrix_ ? shape_.first(shape_.size() - 2).product() : volume_ ? shape_[2] : 1;
  }
  int64_t plane() const { return matrix_ ? 1 : shape_.last(2).product(); }
  int64_t c1() const { return ceil_div(channels(), c0_); }

  // Pairs the full blocks, and then the last partial one, as views of [rows, C1, C0, depth, plane].
  void for_each_piece(const Tensor& plain, const Tensor& storage,
                      void (*visit)(const Tensor& plain, const Tensor& stored)) const {
    const Tensor all = matrix_ ? plain.as({depth(), rows(), channels(), 1}).permute({1, 2, 0, 3})
                               : plain.as({rows(), channels(), depth(), plane()});
    const Tensor blocks = fractal_
                              ? storage.as({depth(), c1(), plane(), round_up(rows(), kBlock), c0_})
                                    .permute({3, 1, 4, 0, 2})
                                    .narrow(0, 0, rows())
                              : storage.as({rows(), depth(), c1(), plane(), c0_}).permute({0, 2, 4, 1, 3});
    const auto piece = [&](int64_t first, int64_t count, int64_t width) {
      if (count * width == 0) return;
      const Tensor stored = blocks.narrow(1, first, count).narrow(2, 0, width);
      visit(all.narrow(1, first * c0_, count * width).as(stored.shape()), stored);
    };
    piece(0, channels() / c0_, c0_);
    piece(channels() / c0_, 1, channels() % c0_);
  }

  bool matrix_;
  bool volume_;
  bool fractal_;
  int64_t c0_;
  Dims shape_;
};

// torch_npu's block is 16 wide, but for narrow types in FRACTAL_NZ. A storage shape may ask for 32 bytes.
int64_t block_width(const Descriptor& descriptor) {
  switch (descriptor.format) {
    case Format::fractal_nz_c0_2: return 2;
    case Format::fractal_nz_c0_4: return 4;
    case Format::fractal_nz_c0_8: return 8;
    case Format::fractal_nz_c0_16: return 16;
    case Format::fractal_nz_c0_32: return 32;
    default: break;
  }
  const int64_t natural = kBlockBits / bits_of(descriptor.view.dtype);
  const Dims& stated = descriptor.storage_shape;
  if (stated.size() > 1 && stated.back() == natural) return natural;
  // torch_npu packs blocks of 16 into two words, and keeps their format.
  if (stated.size() > 1 && stated.back() == 2 && bits_of(descriptor.view.dtype) == 32 &&
      descriptor.format == Format::fractal_nz)
    return 2;
  return descriptor.format == Format::fractal_nz ? std::max(natural, kBlock) : kBlock;
}

// The view's axes in the order N, C, and so on, which the formats are defined on.
Dims channels_first(const Descriptor& descriptor) {
  const int rank = descriptor.view.rank();
  if (Layout::is_matrix(descriptor.format)) return Dims::range(0, rank);
  if (descriptor.original_format == Format::nhwc && rank == 4) return {0, 3, 1, 2};
  if (descriptor.original_format == Format::hwcn && rank == 4) return {3, 2, 0, 1};
  if (descriptor.original_format == Format::ndhwc && rank == 5) return {0, 4, 1, 2, 3};
  return Dims::range(0, rank);
}

// A view's strides count in the plain tensor that was cut into blocks, and are all that tells its shape.
std::optional<Dims> underlying_shape(const View& view) {
  if (view.rank() == 0) return view.offset == 0 ? std::optional(Dims{}) : std::nullopt;
  Dims order = Dims::range(0, view.rank());
  std::ranges::sort(order, std::greater<>(),
                    [&](int64_t axis) { return std::pair(view.strides[axis], view.shape[axis]); });
  const View sorted = view.permuted(order);
  if (sorted.strides.back() <= 0 || view.offset < 0) return std::nullopt;
  int64_t end = view.offset + 1;
  for (int axis = 0; axis < view.rank(); ++axis) end += (view.shape[axis] - 1) * view.strides[axis];
  Dims shape = sorted.shape;
  int64_t inner = 1;
  for (int axis = view.rank() - 1; axis > 0; --axis) {
    if (sorted.strides[axis - 1] % inner != 0) return std::nullopt;
    shape[axis] = sorted.strides[axis - 1] / inner;
    inner = sorted.strides[axis - 1];
  }
  return shape.with(0, ceil_div(end, inner));
}

// torch_npu calls the mask from aclnnMaxPool2dWithMask NC1HWC0, and splits its last axis, without moving a
// byte.
bool is_relabelled_mask(const Descriptor& descriptor) {
  const Dims& shape = descriptor.view.shape;
  return descriptor.format == Format::nc1hwc0 && descriptor.view.dtype == DType::u16 && shape.size() == 4 &&
         shape[3] % kBlock == 0 &&
         descriptor.storage_shape == shape.with(3, shape[3] / kBlock).joined({kBlock});
}

// Callers who cut a weight into blocks themselves describe it by those, perhaps in a wider dtype.
bool shows_its_blocks(const Descriptor& descriptor) {
  const Dims& shape = descriptor.view.shape;
  const Dims& stored = descriptor.storage_shape;
  return descriptor.format == Format::fractal_nz && !is_private(descriptor.original_format) &&
         shape.size() >= 4 && shape.size() == stored.size() &&
         shape.first(shape.size() - 1) == stored.first(shape.size() - 1);
}

// A descriptor in a private format, understood.
class Blocked {
 public:
  Blocked(const Descriptor& descriptor, std::string_view name)
      : descriptor_(descriptor), name_(name), order_(channels_first(descriptor)) {
    const Format format = descriptor.format;
    if (format == Format::nc1hwc0_c04) not_built("The format {} of {}", format, name);
    if (is_private(descriptor.original_format)) {
      not_built("Describing {} by its shape in {}, without the plain shape that it stands for,", name,
                format);
    }
    const View& view = descriptor.view;
    require(Layout::is_matrix(format) || (Layout::is_volume(format) ? view.rank() == 5 : view.rank() <= 4),
            "Tensor {} has shape {}, which format {} cannot hold.", name, view.shape, format);
    const std::optional<Dims> shape = underlying_shape(view);
    if (!shape) not_built("A view of {} with strides {} in format {}", name, view.strides, format);
    shape_ = *shape;
    check_shape(shape_);
    fit_to_storage();
  }

  Layout layout() const {
    Dims shape = shape_;
    for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = shape_[order_[axis]];
    return {descriptor_.format, shape, block_width(descriptor_)};
  }

  Tensor load(Plan& plan) const { return viewed(load_whole(plan)); }

  Tensor matrix_blocks(Plan& plan) const {
    const Dims matrix = descriptor_.view.shape.last(2);
    if (shape_.product() != descriptor_.view.numel() || shape_.last(2).product() != matrix.product())
      return {};
    const Dims stored = layout().storage_shape().last(4);
    const int64_t batch = shape_.first(shape_.size() - 2).product();
    const Tensor pieces = storage(plan).as({batch, stored[0], stored[1] * kBlock, stored[3]});
    return pieces.narrow(2, 0, shape_[shape_.size() - 2]).transpose(1, 2);
  }

  void assign(const Tensor& value) const {
    Plan& plan = value.plan();
    const bool partial = descriptor_.view.numel() < shape_.product();
    const Tensor whole = partial ? load_whole(plan) : plan.empty(shape_, descriptor_.view.dtype);
    plan.write(viewed(whole), value);
    const Tensor image = layout().image_of(whole.permute(order_));
    // A part takes effect at once, or another output in the same storage would undo it.
    partial ? plan.write(storage(plan), image) : plan.assign(storage(plan), image);
  }

 private:
  // A view need not reach the end of the outermost axis. One number in place of the shape tells nothing.
  void fit_to_storage() {
    const Dims& stated = descriptor_.storage_shape;
    const Dims needed = layout().storage_shape();
    check_shape(needed);
    if (stated.size() <= 1 || stated == needed) return;
    check_shape(stated);
    if (!shape_.empty() && stated.product() > needed.product()) {
      const int64_t step = shape_.size() == 2 && Layout::is_matrix(descriptor_.format) ? kBlock : 1;
      shape_[0] = step * (stated.product() / (needed.product() / ceil_div(shape_[0], step)));
      check_shape(shape_);
    }
    require(layout().storage_shape() == stated,
            "Tensor {} has the storage shape {}, but shape {} with strides {} in format {} needs {}.", name_,
            stated, descriptor_.view.shape, descriptor_.view.strides, descriptor_.format, needed);
  }

  Tensor storage(Plan& plan) const {
    const View& view = descriptor_.view;
    return plan.adopt(descriptor_, View::dense(view.base, layout().storage_shape(), view.dtype));
  }

  Tensor load_whole(Plan& plan) const {
    Tensor whole = plan.empty(shape_, descriptor_.view.dtype);
    layout().load(storage(plan), whole.permute(order_));
    return whole;
  }

  Tensor viewed(const Tensor& whole) const {
    const View& view = descriptor_.view;
    return whole.strided(view.shape, view.strides, view.offset);
  }

  const Descriptor& descriptor_;
  std::string_view name_;
  Dims order_;
  Dims shape_;  // of the plain tensor under the view
};

}  // namespace

bool has_private_format(const Descriptor& descriptor) {
  // An author's temporary may name a private format, but nobody sees its bytes.
  return is_private(descriptor.format) && !descriptor.value && !is_relabelled_mask(descriptor) &&
         !shows_its_blocks(descriptor);
}

Dims storage_shape_of(const Descriptor& descriptor, std::string_view name) {
  return Blocked(descriptor, name).layout().storage_shape();
}

int64_t stored_numel(const Descriptor& descriptor, std::string_view name) {
  if (!has_private_format(descriptor) || descriptor.view.numel() == 0) return descriptor.view.numel();
  return storage_shape_of(descriptor, name).product();
}

Tensor load_private_format(Plan& plan, const Descriptor& descriptor, std::string_view name) {
  if (descriptor.view.numel() == 0) return plan.empty(descriptor.view.shape, descriptor.view.dtype);
  return Blocked(descriptor, name).load(plan);
}

Tensor matrix_blocks(Plan& plan, const Descriptor& descriptor, std::string_view name) {
  const View& view = descriptor.view;
  const int rank = view.rank();
  if (!has_private_format(descriptor) || !Layout::is_matrix(descriptor.format) || rank < 2) return {};
  if (view.numel() == 0 || view.shape[rank - 1] == 1 || view.shape[rank - 2] == 1) return {};
  const View transposed = view.permuted(Dims::range(0, rank - 2).joined({rank - 1, rank - 2}));
  if (!view.is_dense() && !transposed.is_dense()) return {};
  return Blocked(descriptor, name).matrix_blocks(plan);
}

void assign_private_format(const Descriptor& descriptor, std::string_view name, const Tensor& value) {
  if (value.numel() > 0) Blocked(descriptor, name).assign(value);
}

}  // namespace foothill
