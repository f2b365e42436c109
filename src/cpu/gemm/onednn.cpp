// Primitives are made anew for each launch: oneDNN's own cache, which is bounded and safe across threads,
// holds their code.
#include "cpu/gemm/onednn.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "base/settings.h"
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
  int get_num_threads() const override { return part_count(); }
  bool get_in_parallel() const override { return in_parallel(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    parallel_parts(count, [&](int64_t part) { body(static_cast<int>(part), count); });
  }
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
#endif
    engine = dnnl::engine(dnnl::engine::kind::cpu, 0);
  }

  DTypeSet native;
  dnnl::engine engine;
  Threads threads;
};

// Never destroyed: stream threads may still run while the process exits.
Library& library() {
  static auto& instance = *new Library;
  return instance;
}

bool is_worth_it(double work) { return work >= (settings().all_onednn ? 1 : kMinWork); }

memory::data_type type_of(DType dtype) {
  if (dtype == DType::f32) return memory::data_type::f32;
  return dtype == DType::f16 ? memory::data_type::f16 : memory::data_type::bf16;
}

memory::dims dims_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

memory::desc layout_of(const View& view) {
  if (!view.present()) return {};
  return {dims_of(view.shape), type_of(view.dtype), dims_of(view.strides)};
}

// One run of a primitive, on our threads and in our scratch.
class Call {
 public:
  Call() : stream_(dnnl::threadpool_interop::make_stream(library().engine, &library().threads)) {
    dnnl_threadpool_interop_set_max_concurrency(part_count());
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  }

  const dnnl::primitive_attr& attributes() const { return attributes_; }

  // oneDNN's reference code is far slower than ours.
  bool choose(const dnnl::primitive_desc& description) {
    description_ = description;
    return description && std::string_view(description.impl_info_str()).find("ref") == std::string_view::npos;
  }

  std::byte* borrow(size_t bytes) { return scratch_.emplace_back(bytes).get(); }

  void read(int argument, const View& view) {
    if (!view.present()) return;
    memory given(layout_of(view), library().engine, data(view));
    memory& taken = arguments_[argument] = preferred(argument, given);
    if (taken != given) dnnl::reorder(given, taken).execute(stream_, given, taken);
  }

  void run_into(int argument, const View& view) {
    memory wanted(layout_of(view), library().engine, data(view));
    memory& made = arguments_[argument] = preferred(argument, wanted);
    arguments_[DNNL_ARG_SCRATCHPAD] = temporary(description_.scratchpad_desc());
    dnnl::primitive(description_).execute(stream_, arguments_);
    if (made != wanted) dnnl::reorder(made, wanted).execute(stream_, made, wanted);
    stream_.wait();
  }

 private:
  memory temporary(const memory::desc& layout) {
    return {layout, library().engine, borrow(layout.get_size())};
  }

  memory preferred(int argument, const memory& plain) {
    const memory::desc layout = description_.query_md(dnnl::query::exec_arg_md, argument);
    return layout == plain.get_desc() ? plain : temporary(layout);
  }

  dnnl::stream stream_;
  dnnl::primitive_attr attributes_;
  dnnl::primitive_desc description_;
  std::unordered_map<int, memory> arguments_;
  std::deque<Scratch<std::byte>> scratch_;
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
  return View::dense(data(job.weights), shape, job.weights.dtype);
}

// Without the leading axes of length 1 that the primitive adds, since some of oneDNN's kernels are only 2-D.
struct Geometry {
  explicit Geometry(const ConvolutionJob& job)
      : x(View::dense(data(job.x), job.x.shape, job.x.dtype)),
        weights(weights_by_group(job)),
        y(View::dense(data(job.y), job.y.shape, job.y.dtype)) {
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

}  // namespace

bool is_native(const View& a, const View& b, prim::Precision precision) {
  if (a.dtype != b.dtype) return false;
  if (a.dtype == DType::f32) return settings().all_onednn && precision == prim::Precision::full;
  return library().native.has(a.dtype);
}

bool try_matmul(const View& a, const View& b, const View& bias, const View& product,
                prim::Precision precision) {
  const double work = static_cast<double>(product.numel()) * a.shape.back();
  if (!is_worth_it(work) || product.rank() > DNNL_MAX_NDIMS || !is_native(a, b, precision)) return false;
  if (a.shape.back() > kMaxTerms) return false;
  const std::array views = {without_repeats(a), without_repeats(b), without_repeats(product)};
  if (!std::ranges::all_of(views, is_plain)) return false;
  const Dims row_shape = Dims::filled(product.rank() - 1, 1).joined({product.shape.back()});
  const View row = View::dense(data(bias), row_shape, bias.dtype);
  Call call;
  try {
    if (!call.choose(dnnl::matmul::primitive_desc(library().engine, layout_of(views[0]), layout_of(views[1]),
                                                  layout_of(row), layout_of(views[2]), call.attributes()))) {
      return false;
    }
  } catch (const dnnl::error&) {
    return false;  // strides that it cannot describe, or has no code for
  }
  call.read(DNNL_ARG_SRC, views[0]);
  call.read(DNNL_ARG_WEIGHTS, views[1]);
  call.read(DNNL_ARG_BIAS, row);
  call.run_into(DNNL_ARG_DST, views[2]);
  return true;
}

bool try_convolution(const ConvolutionJob& job) {
  const double work = static_cast<double>(job.y.numel()) * job.x_channels() * job.taps();
  if (!is_worth_it(work) || (job.result == Result::x && job.bias.present())) return false;
  const bool native = is_native(job.x, job.weights, job.precision) && job.y.dtype == job.x.dtype;
  // The gradient of the weights sums over every place of every image.
  const bool suits = job.result != Result::weights ? native || job.has_narrow_groups()
                                                   : native && job.y.numel() / job.y.shape[1] <= kMaxTerms;
  if (!suits) return false;
  const DType dtype = native ? job.x.dtype : DType::f32;
  const Geometry geometry(job);
  Call call;
  if (!call.choose(describe(job, geometry, dtype, call.attributes()))) return false;

  const auto floats_like = [&](const View& view) {
    return View::dense(call.borrow(bytes_of(DType::f32, view.numel())), view.shape, DType::f32);
  };
  const auto read = [&](int argument, const View& view) {
    const Upcast widen = native ? nullptr : upcast_for(view.dtype, job.precision);
    if (widen == nullptr) return call.read(argument, view);
    const View floats = floats_like(view);
    convert_dense(floats, view, widen);
    call.read(argument, floats);
  };
  const auto run_into = [&](int argument, const View& view) {
    if (view.dtype == dtype) return call.run_into(argument, view);
    const View floats = floats_like(view);
    call.run_into(argument, floats);
    convert_dense(view, floats, converter(DType::f32, view.dtype));
  };
  if (job.result != Result::x) read(DNNL_ARG_SRC, geometry.x);
  if (job.result != Result::weights) read(DNNL_ARG_WEIGHTS, geometry.weights);
  if (job.result != Result::y) read(DNNL_ARG_DIFF_DST, geometry.y);
  call.read(DNNL_ARG_BIAS, job.bias);
  switch (job.result) {
    case Result::x: run_into(DNNL_ARG_DIFF_SRC, geometry.x); break;
    case Result::weights: run_into(DNNL_ARG_DIFF_WEIGHTS, geometry.weights); break;
    case Result::y: run_into(DNNL_ARG_DST, geometry.y); break;
  }
  return true;
}

}  // namespace foothill::cpu::onednn
