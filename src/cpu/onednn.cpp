#include "cpu/onednn.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "base/settings.h"
#include "cpu/conv/convolution.h"
#include "cpu/gemm/gemm.h"
#include "cpu/kernel.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu::onednn {
namespace {

using dnnl::memory;
using Result = prim::Convolution::Result;

// In multiply-adds. Generating code for a new shape takes milliseconds, which less work would not repay.
constexpr double kMinWork = 1 << 21;

// oneDNN adds a sum's terms one by one in fp32. Past this many, that shows even in a bf16 result.
constexpr int64_t kMaxTerms = int64_t{1} << 19;

// oneDNN cuts its sums by the number of threads that it is told of, so that number must not follow the
// pool's.
int part_count() {
  static const int count = static_cast<int>(sysconf(_SC_NPROCESSORS_CONF));
  return count;
}

class Threads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Threads(int parts) : parts_(parts) {}

  int get_num_threads() const override { return parts_; }
  bool get_in_parallel() const override { return in_parallel(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    parallel_parts(count, [&](int64_t part) { body(static_cast<int>(part), count); });
  }

 private:
  int parts_;
};

struct Library {
  Library() {
#ifdef __x86_64__  // oneDNN numbers only these instruction sets, and on Arm gives the numbers other meanings
    if (settings().isa != Isa::best) {
      dnnl::set_max_cpu_isa(settings().isa == Isa::avx2 ? dnnl::cpu_isa::avx2 : dnnl::cpu_isa::sse41);
    }
    // oneDNN's code for an instruction set includes the bits of those that it extends.
    const auto has = [](dnnl::cpu_isa isa) {
      return (static_cast<int>(dnnl::get_effective_cpu_isa()) & static_cast<int>(isa)) ==
             static_cast<int>(isa);
    };
    if (has(dnnl::cpu_isa::avx512_core_bf16)) native = kBf16;
    if (has(dnnl::cpu_isa::avx512_core_amx_fp16)) native = kBf16 | kF16;
    has_int8 = has(dnnl::cpu_isa::avx512_core_vnni) || has(dnnl::cpu_isa::avx2_vnni);
#endif
    engine = dnnl::engine(dnnl::engine::kind::cpu, 0);
  }

  DTypeSet native;
  bool has_int8 = false;
  dnnl::engine engine;
  Threads threads{part_count()};
  Threads calling_thread{1};
};

// Never destroyed: stream threads may still run while the process exits.
Library& library() {
  static auto& instance = *new Library;
  return instance;
}

bool is_worth_it(double work, bool forced) { return work >= (forced ? 1 : kMinWork); }

// Whether oneDNN is to multiply these as they are.
bool is_native(const View& a, const View& b, prim::Precision precision, bool forced) {
  if (a.dtype != b.dtype) return false;
  if (a.dtype == DType::f32) return forced && precision == prim::Precision::full;
  return library().native.has(a.dtype);
}

memory::data_type type_of(DType dtype) {
  if (dtype == DType::f32) return memory::data_type::f32;
  return dtype == DType::f16 ? memory::data_type::f16 : memory::data_type::bf16;
}

memory::dims dims_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

memory::desc layout_of(const View& view) {
  if (!view.present()) return {};
  return {dims_of(view.shape), type_of(view.dtype), dims_of(view.strides)};
}

// oneDNN sizes a primitive by this thread's setting. Scratchpads are ours, so that any thread may run it.
dnnl::primitive_attr new_attributes(int parts = part_count()) {
  dnnl_threadpool_interop_set_max_concurrency(parts);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// oneDNN's reference code is far slower than ours.
bool is_optimized(const dnnl::primitive_desc& description) {
  return description && std::string_view(description.impl_info_str()).find("ref") == std::string_view::npos;
}

// One run of a primitive, on our threads and in our scratch.
class Run {
 public:
  Run() : stream_(dnnl::threadpool_interop::make_stream(library().engine, &library().threads)) {
    dnnl_threadpool_interop_set_max_concurrency(part_count());
  }

  std::byte* borrow(size_t bytes) { return scratch_.emplace_back(bytes).get(); }
  memory temporary(const memory::desc& layout) {
    return {layout, library().engine, borrow(layout.get_size())};
  }

  void execute(const dnnl::primitive& primitive, const memory::desc& scratchpad,
               std::unordered_map<int, memory> arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = temporary(scratchpad);
    primitive.execute(stream_, arguments);
    stream_.wait();
  }

 private:
  dnnl::stream stream_;
  std::deque<Scratch<std::byte>> scratch_;
};

// A primitive, with a reorder for each operand that it wants in another layout.
class Primitive {
 public:
  explicit Primitive(const dnnl::primitive_desc& description)
      : description_(description), primitive_(description), scratchpad_(description.scratchpad_desc()) {}

  // Operands are added in the order in which `run` gets their addresses, with the output last.
  void add(int argument, const View& view, bool is_output = false) {
    Operand& operand = operands_.emplace_back(Operand{.argument = argument, .given = layout_of(view)});
    if (!view.present()) return;
    operand.wanted = description_.query_md(dnnl::query::exec_arg_md, argument);
    if (operand.wanted == operand.given) return;
    const dnnl::engine& engine = library().engine;
    const dnnl::reorder::primitive_desc reorder(engine, is_output ? operand.wanted : operand.given, engine,
                                                is_output ? operand.given : operand.wanted, new_attributes());
    operand.reorder = dnnl::reorder(reorder);
    operand.scratchpad = reorder.scratchpad_desc();
  }

  void run(Run& run, std::span<std::byte* const> addresses) const {
    std::unordered_map<int, memory> arguments;
    const auto reorder = [&](const Operand& operand, const memory& from, const memory& to) {
      if (operand.reorder)
        run.execute(operand.reorder, operand.scratchpad, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    };
    memory given;
    for (size_t index = 0; index < operands_.size(); ++index) {
      const Operand& operand = operands_[index];
      if (operand.given.is_zero()) continue;
      given = memory(operand.given, library().engine, addresses[index]);
      const memory& taken = arguments[operand.argument] =
          operand.reorder ? run.temporary(operand.wanted) : given;
      if (index + 1 < operands_.size()) reorder(operand, given, taken);
    }
    run.execute(primitive_, scratchpad_, arguments);
    reorder(operands_.back(), arguments[operands_.back().argument], given);
  }

 private:
  struct Operand {
    int argument;
    memory::desc given;
    memory::desc wanted;
    dnnl::primitive reorder;  // empty if the two are the same
    memory::desc scratchpad;
  };

  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
  memory::desc scratchpad_;
  std::vector<Operand> operands_;
};

// oneDNN spells a broadcast as an axis of length 1, and wants a real stride even there.
View without_repeats(View view) {
  int64_t reach = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (axis < view.rank() - 2 && view.strides[axis] == 0) view.shape[axis] = 1;
    if (view.shape[axis] > 1) reach = std::max(reach, view.shape[axis] * view.strides[axis]);
  }
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = reach;
  }
  return view;
}

bool is_plain(const View& view) {
  return std::ranges::all_of(view.strides, [](int64_t stride) { return stride > 0; }) &&
         !view.overlaps_itself();
}

void convert_dense(const View& to, const View& from, Converter convert) {
  parallel_for(to.numel(), 2 * sizeof(float), [&](int64_t begin, int64_t end) {
    convert(data(to) + bytes_of(to.dtype, begin), data(from) + bytes_of(from.dtype, begin), end - begin);
  });
}

View weights_by_group(const ConvolutionJob& job) {
  Dims shape = job.weights.shape.with(0, job.y_channels());
  if (job.groups > 1) shape.insert(0, job.groups);
  return View::dense(nullptr, shape, job.weights.dtype);
}

// Without the leading axes of length 1 that the primitive adds, since some of oneDNN's kernels are only 2-D.
struct Geometry {
  explicit Geometry(const ConvolutionJob& job)
      : x(View::dense(nullptr, job.x.shape, job.x.dtype)),
        weights(weights_by_group(job)),
        y(View::dense(nullptr, job.y.shape, job.y.dtype)) {
    const prim::Window& depth = job.windows[0];
    const bool flat = x.shape[2] == 1 && y.shape[2] == 1 && depth.size == 1 && depth.padding == 0;
    for (int axis = flat ? 1 : 0; axis < 3; ++axis) {
      const prim::Window& window = job.windows[axis];
      strides.push_back(window.stride);
      gaps.push_back(window.dilation - 1);
      before.push_back(window.padding);
      const int64_t last = window.source(y.shape[axis + 2] - 1, window.size - 1);
      after.push_back(std::max<int64_t>(last + 1 - x.shape[axis + 2], 0));
    }
    if (!flat) return;
    for (View* view : {&x, &weights, &y}) {
      view->shape.erase(view->rank() - 3);
      view->strides = dense_strides(view->shape);
    }
  }

  View x, weights, y;
  memory::dims strides, gaps, before, after;
};

dnnl::primitive_desc describe(const ConvolutionJob& job, const Geometry& g, DType dtype,
                              const dnnl::primitive_attr& attributes) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto any = [&](const View& view) {
    return memory::desc(dims_of(view.shape), type_of(dtype), memory::format_tag::any);
  };
  const dnnl::engine& engine = library().engine;
  dnnl::convolution_forward::primitive_desc forward(
      engine, dnnl::prop_kind::forward_training, kDirect, any(g.x), any(g.weights),
      job.result == Result::y ? layout_of(job.bias) : memory::desc(), any(g.y), g.strides, g.gaps, g.before,
      g.after, attributes, true);
  if (!forward || job.result == Result::y) return forward;
  if (job.result == Result::x) {
    return dnnl::convolution_backward_data::primitive_desc(engine, kDirect, any(g.x), any(g.weights),
                                                           any(g.y), g.strides, g.gaps, g.before, g.after,
                                                           forward, attributes, true);
  }
  return dnnl::convolution_backward_weights::primitive_desc(engine, kDirect, any(g.x), any(g.weights),
                                                            any(g.y), g.strides, g.gaps, g.before, g.after,
                                                            forward, attributes, true);
}

struct Matmul final : PreparedKernel {
  explicit Matmul(const dnnl::primitive_desc& description) : primitive(description) {}

  void run(const Launch& launch) const override {
    Run run;
    primitive.run(run, std::array{data(launch[0]), data(launch[1]), data(launch[2]), data(launch[3])});
  }

  Primitive primitive;
};

// On the calling thread. Making oneDNN's objects takes as long as a small product, so they are reused.
class TileProduct {
 public:
  explicit TileProduct(const dnnl::matmul::primitive_desc& description)
      : description_(description), primitive_(description) {}

  void run(std::byte* a, std::byte* b, std::byte* c) {
    std::unique_ptr<Arguments> arguments = take();
    const Scratch<std::byte> scratchpad(scratchpad_bytes_);
    arguments->operands[DNNL_ARG_SRC].set_data_handle(a);
    arguments->operands[DNNL_ARG_WEIGHTS].set_data_handle(b);
    arguments->operands[DNNL_ARG_DST].set_data_handle(c);
    arguments->operands[DNNL_ARG_SCRATCHPAD].set_data_handle(scratchpad.get());
    dnnl_threadpool_interop_set_max_concurrency(1);
    primitive_.execute(arguments->stream, arguments->operands);
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(arguments));
  }

 private:
  struct Arguments {
    dnnl::stream stream = dnnl::threadpool_interop::make_stream(library().engine, &library().calling_thread);
    std::unordered_map<int, memory> operands;
  };

  std::unique_ptr<Arguments> take() {
    if (const std::lock_guard lock(mutex_); !spare_.empty()) {
      std::unique_ptr<Arguments> arguments = std::move(spare_.back());
      spare_.pop_back();
      return arguments;
    }
    auto arguments = std::make_unique<Arguments>();
    for (const int argument : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD}) {
      arguments->operands[argument] =
          memory(description_.query_md(dnnl::query::exec_arg_md, argument), library().engine, nullptr);
    }
    return arguments;
  }

  const dnnl::matmul::primitive_desc description_;
  const dnnl::primitive primitive_;
  const size_t scratchpad_bytes_ = description_.scratchpad_desc().get_size();
  std::mutex mutex_;
  std::vector<std::unique_ptr<Arguments>> spare_;
};

// Operands that oneDNN cannot take in their own dtype go through fp32.
class Convolution final : public PreparedKernel {
 public:
  Convolution(const dnnl::primitive_desc& description, const ConvolutionJob& job, const Geometry& g,
              DType dtype)
      : primitive_(description), dtype_(dtype) {
    const auto add = [&](int argument, View view, bool is_output) {
      view.dtype = dtype;
      primitive_.add(argument, view, is_output);
    };
    if (job.result != Result::x) add(DNNL_ARG_SRC, g.x, false);
    if (job.result != Result::weights) add(DNNL_ARG_WEIGHTS, g.weights, false);
    if (job.result != Result::y) add(DNNL_ARG_DIFF_DST, g.y, false);
    primitive_.add(DNNL_ARG_BIAS, job.bias);
    switch (job.result) {
      case Result::x: add(DNNL_ARG_DIFF_SRC, g.x, true); break;
      case Result::weights: add(DNNL_ARG_DIFF_WEIGHTS, g.weights, true); break;
      case Result::y: add(DNNL_ARG_DST, g.y, true); break;
    }
  }

  void run(const Launch& launch) const override {
    Run run;
    const auto floats_like = [&](const View& view) {
      return View::dense(run.borrow(bytes_of(DType::f32, view.numel())), view.shape, DType::f32);
    };
    const auto input = [&](const View& view) {
      const prim::Precision precision = launch.as<prim::Convolution>().precision;
      const Upcast widen = dtype_ == DType::f32 ? upcast_for(view.dtype, precision) : nullptr;
      if (widen == nullptr) return data(view);
      const View floats = floats_like(view);
      convert_dense(floats, view, widen);
      return data(floats);
    };
    const View& result = launch[3];
    const View output = result.dtype == dtype_ ? result : floats_like(result);
    primitive_.run(run, std::array{input(launch[0]), input(launch[1]), data(launch[2]), data(output)});
    if (result.dtype != dtype_) convert_dense(result, output, converter(DType::f32, result.dtype));
  }

 private:
  Primitive primitive_;
  DType dtype_;
};

}  // namespace

Prepared prepare_matmul(const Launch& launch, bool forced) {
  forced |= settings().all_onednn;
  const View& a = launch[0];
  const View& product = launch[3];
  const double work = static_cast<double>(product.numel()) * a.shape.back();
  if (!is_worth_it(work, forced) || product.rank() > DNNL_MAX_NDIMS || a.shape.back() > kMaxTerms ||
      !is_native(a, launch[1], launch.as<prim::Matmul>().precision, forced)) {
    return nullptr;
  }
  const std::array views = {without_repeats(a), without_repeats(launch[1]), without_repeats(product)};
  if (!std::ranges::all_of(views, is_plain)) return nullptr;
  const Dims row_shape = Dims::filled(product.rank() - 1, 1).joined({product.shape.back()});
  const View bias = View::dense(nullptr, row_shape, launch[2].dtype);
  dnnl::primitive_desc description;
  try {
    description = dnnl::matmul::primitive_desc(library().engine, layout_of(views[0]), layout_of(views[1]),
                                               layout_of(bias), layout_of(views[2]), new_attributes());
  } catch (const dnnl::error&) {
    return nullptr;  // strides that it cannot describe, or has no code for
  }
  if (!is_optimized(description)) return nullptr;
  const auto matmul = std::make_shared<Matmul>(description);
  matmul->primitive.add(DNNL_ARG_SRC, views[0]);
  matmul->primitive.add(DNNL_ARG_WEIGHTS, views[1]);
  matmul->primitive.add(DNNL_ARG_BIAS, bias);
  matmul->primitive.add(DNNL_ARG_DST, views[2], true);
  return matmul;
}

TileMath::Product prepare_tile_product(const View& a, const View& b, const View& c, bool accumulate) {
  // In multiply-adds. A kernel's few shapes repay their code, but each run costs a microsecond or two.
  constexpr int64_t kLeastTile = 1 << 17;
  if (c.numel() * a.shape.back() < kLeastTile || !is_native(a, b, prim::Precision::full, false))
    return nullptr;
  dnnl::primitive_attr attributes = new_attributes(1);
  dnnl::post_ops sum;
  if (accumulate) sum.append_sum();
  attributes.set_post_ops(sum);
  const dnnl::matmul::primitive_desc description(library().engine, layout_of(a), layout_of(b), layout_of(c),
                                                 attributes, true);
  if (!is_optimized(description)) return nullptr;
  return [product = std::make_shared<TileProduct>(description)](
             std::byte* left, std::byte* right, std::byte* sums) { product->run(left, right, sums); };
}

bool has_int8() { return library().has_int8; }

void multiply_int8(ProductShape shape, const Matrix& a, const Matrix& b, Accumulator<int32_t> c) {
  constexpr int32_t kNoOffset = 0;
  dnnl_threadpool_interop_set_max_concurrency(1);
  const dnnl::status status = dnnl::threadpool_interop::gemm_s8s8s32(
      a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', 'F', shape.rows, shape.columns, shape.depth, 1,
      static_cast<const int8_t*>(a.data), a.stride, 0, static_cast<const int8_t*>(b.data), b.stride, 0,
      c.accumulate ? 1 : 0, c.data, c.stride, &kNoOffset, &library().calling_thread);
  if (status == dnnl::status::out_of_memory) throw std::bad_alloc();
  check_invariant(status == dnnl::status::success, "oneDNN refused a product of int8.");
}

Prepared prepare_convolution(const Launch& launch, bool forced) {
  forced |= settings().all_onednn;
  const ConvolutionJob job(launch);
  const double work = static_cast<double>(job.y.numel()) * job.x_channels() * job.taps();
  if (!is_worth_it(work, forced) || job.x.dtype == DType::f64) return nullptr;
  if (job.result == Result::x && job.bias.present()) return nullptr;
  const bool native = is_native(job.x, job.weights, job.precision, forced) && job.y.dtype == job.x.dtype;
  // The gradient of the weights sums over every pixel of every image.
  const bool suits = job.result != Result::weights ? native || job.has_narrow_groups()
                                                   : native && job.y.numel() / job.y.shape[1] <= kMaxTerms;
  if (!suits) return nullptr;
  const DType dtype = native ? job.x.dtype : DType::f32;
  const Geometry geometry(job);
  const dnnl::primitive_desc description = describe(job, geometry, dtype, new_attributes());
  return is_optimized(description) ? std::make_shared<Convolution>(description, job, geometry, dtype)
                                   : nullptr;
}

}  // namespace foothill::cpu::onednn
