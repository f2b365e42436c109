// SwiGLU that quantises its result, with factors for each expert's rows.
#include <optional>

#include "ops/gated.h"
#include "ops/quantised.h"
#include "prim/reduce.h"

namespace foothill::ops {
namespace {

constexpr Source kDequantDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_dequant_swiglu_quant.md"};
constexpr int64_t kMostGroupedColumns = 10496;

// The rows of x, and the groups that they may be in.
class GroupedRows {
 public:
  GroupedRows(const In& x, const In& group_index, int64_t list_type) {
    x.expect_rank(2, kMaxRank);
    tokens_ = x.shape().first(x.rank() - 1);
    x_ = x.as({tokens_.product(), x.size(-1)});
    if (is_given(group_index))
      runs_ = runs_of(group_index, list_type, tokens_.product(), group_index.numel());
  }

  const Tensor& x() const { return x_; }

  // A factor has one value for each group, or one for each of its `columns`.
  Tensor factor(const In& given, int64_t columns) const {
    if (!is_given(given)) return {};
    const int64_t groups = runs_ ? runs_->count() : 1;
    require(given.numel() == groups || given.numel() == groups * columns,
            "Tensor {} has shape {}, but must have shape [{}, {}] or [{}].", given.name(), given.shape(),
            groups, columns, groups);
    const Tensor table = given.as({groups, given.numel() / groups});
    return runs_ ? runs_->spread(table) : table;
  }

  // Rows after the last group may hold anything, and become zeros.
  Tensor masked(const Tensor& x) const {
    return runs_ ? where(runs_->covers(0, runs_->count()).unsqueeze(1), x, 0) : x;
  }

  void assign(const Out& y, const Out& scale, const Quantised& result) const {
    assign_quantised(y, scale,
                     {result.codes.as(tokens_.joined({result.codes.size(1)})), result.scale.as(tokens_)});
  }

  Tensor no_scale() const { return x_.plan().copy(x_.plan().full({x_.size(0)}, 0, DType::f32)); }

 private:
  Dims tokens_;
  Tensor x_;
  std::optional<prim::Runs> runs_;
};

bool is_dynamic(const Text& mode) {
  const std::string name = mode.present() ? folded(*mode) : "static";
  require(name == "static" || name == "dynamic", "{} is \"{}\", but must be static or dynamic.", mode.name(),
          *mode);
  return name == "dynamic";
}

// Numbered as swigluMode.
enum class Gating : uint8_t { plain, clamped_interleaved, clamped_halves };

struct DequantCall {
  const In& x;
  const In& weight_scale;
  const In& activation_scale;
  const In& bias;
  const In& quant_scale;
  const In& quant_offset;
  const In& group_index;
  bool gate_first;
  const Text& quant_mode;
  DType dtype = DType::i8;
  Text round_mode{Name{}, "rint"};
  Gating gating = Gating::plain;
  double limit = 0;
  double alpha = 0;
  double linear_bias = 0;
};

Tensor gated(const DequantCall& call, const Tensor& x) {
  if (call.gating == Gating::plain) return swiglu(x, call.gate_first);
  require(x.size(1) % 2 == 0, "The last axis has length {}, which cannot be halved.", x.size(1));
  const int64_t half = x.size(1) / 2;
  const auto part = [&](bool is_gate) {
    if (call.gating == Gating::clamped_interleaved) return x.narrow(1, is_gate ? 0 : 1, half, 2);
    return x.narrow(1, is_gate == call.gate_first ? 0 : half, half);
  };
  const Tensor gate = minimum(part(true), call.limit);
  return gate * sigmoid(gate * call.alpha) *
         (clamped(part(false), -call.limit, call.limit) + call.linear_bias);
}

Tensor dequantised_rows(const DequantCall& call, const GroupedRows& rows) {
  const In& x = call.x;
  x.allow(only_on(kA2 | kA3, kI32 | kF16 | kBf16), kDequantDocs);
  x.expect(kI32 | kModelFloats);
  for (const In& scale : {call.weight_scale, call.activation_scale}) scale.expect(kF32);
  call.bias.expect(kI32 | kModelFloats);
  if (x.dtype() != DType::i32) {
    // op-plugin's page multiplies by a weightScale here, and its test ignores one.
    if (is_given(call.weight_scale)) not_built("DequantSwigluQuant with weightScale and x of {}", x.dtype());
    require(!is_given(call.activation_scale) && !is_given(call.bias),
            "Only an x of DT_INT32 takes activationScale and bias.");
    return rows.x();
  }
  const Tensor token_scale = per_channel(call.activation_scale, rows.x().size(0)).unsqueeze(1);
  const Tensor bias = rows.factor(call.bias, x.size(-1));
  const Tensor sums = is_integer(bias.dtype()) ? rows.x() + bias : rows.x();
  return dequantised(cast(sums, DType::f32), rows.factor(call.weight_scale, x.size(-1)), token_scale,
                     is_integer(bias.dtype()) ? Tensor() : bias);
}

void dequantise_and_gate(const DequantCall& call, const Out& y, const Out& scale_out) {
  const GroupedRows rows(call.x, call.group_index, 1);
  Tensor value = gated(call, dequantised_rows(call, rows));
  const int64_t columns = value.size(1);
  chips_require(kA2 | kA3, !is_given(call.group_index) || columns <= kMostGroupedColumns, kDequantDocs,
                "With groupIndex, H may be at most {}, but is {}.", kMostGroupedColumns, columns);
  for (const In& factor : {call.quant_scale, call.quant_offset}) factor.expect(kModelFloats);
  const Tensor factor = rows.factor(call.quant_scale, columns);
  Tensor scale = rows.no_scale();
  if (is_dynamic(call.quant_mode)) {
    value = rows.masked(factor.present() ? value * factor : value);
    scale = symmetric_scale(value, {1}, call.dtype);
    value = in_units_of(value, scale);
  } else {
    if (factor.present()) value = value / factor;
    value =
        rows.masked(is_given(call.quant_offset) ? value + rows.factor(call.quant_offset, columns) : value);
  }
  rows.assign(y, scale_out, {quantised(rounded_by(call.round_mode, value, call.dtype), call.dtype), scale});
}

// Two int4 values in each element of DT_INT8.
Tensor in_pairs(const Tensor& codes) {
  require(codes.size(1) % 2 == 0, "Rows of {} int4 values do not fill whole bytes.", codes.size(1));
  const auto nibble = [&](int64_t first) { return codes.narrow(1, first, codes.size(1) / 2, 2); };
  return cast(map(Function::bit_and, nibble(0), 15) + nibble(1) * 16, DType::i8);
}

}  // namespace

ACLNN_OP(DequantSwigluQuant, "aclnn_dequant_swiglu_quant.h", In x, Opt<In> weightScale,
         Opt<In> activationScale, Opt<In> bias, Opt<In> quantScale, Opt<In> quantOffset, Opt<In> groupIndex,
         Flag activateLeft, Opt<Text> quantMode, Out yOut, Out scaleOut) {
  dequantise_and_gate(
      {x, weightScale, activationScale, bias, quantScale, quantOffset, groupIndex, activateLeft, quantMode},
      yOut, scaleOut);
}

ACLNN_OP(DequantSwigluQuantV2, "aclnn_dequant_swiglu_quant_v2.h", In x, Opt<In> weightScale,
         Opt<In> activationScale, Opt<In> bias, Opt<In> quantScale, Opt<In> quantOffset, Opt<In> groupIndex,
         Flag activateLeft, Opt<Text> quantMode, Type dstType, Text roundMode, Int activateDim,
         Int swigluMode, Real clampLimit, Real gluAlpha, Real gluBias, Out yOut, Out scaleOut) {
  if (activateDim.axis_of(x) != x.rank() - 1)
    not_built("DequantSwigluQuant with activateDim {}", *activateDim);
  dequantise_and_gate(
      {x, weightScale, activationScale, bias, quantScale, quantOffset, groupIndex, activateLeft, quantMode,
       dstType, roundMode, static_cast<Gating>(swigluMode.within(0, 2)), clampLimit, gluAlpha, gluBias},
      yOut, scaleOut);
}

// Unlike the others, this one gives the scale that it multiplied by.
ACLNN_OP(SwiGluQuantV2, "aclnn_swi_glu_quant_v2.h", In x, Opt<In> smoothScales, Opt<In> offsets,
         Opt<In> groupIndex, Flag activateLeft, Opt<Text> quantMode, Int groupListType, Type dstType,
         Out yOut, Out scaleOut) {
  x.expect(kModelFloats);
  for (const In& factor : {smoothScales, offsets}) factor.expect(kF32);
  require((kI8 | kI4).has(dstType), "dstType is {}, but must be DT_INT8 or DT_INT4.", *dstType);
  const GroupedRows rows(x, groupIndex, groupListType.within(0, 1));
  Tensor value = swiglu(rows.x(), activateLeft);
  if (is_given(smoothScales)) value = value * rows.factor(smoothScales, value.size(1));
  const bool dynamic = is_dynamic(quantMode);
  value = rows.masked(!dynamic && is_given(offsets) ? value + rows.factor(offsets, value.size(1)) : value);
  Tensor scale = rows.no_scale();
  if (dynamic) {
    scale = largest_code(dstType) / prim::reduce(prim::Fold::max, value, {1}, true, prim::OnLoad::abs);
    value = value * scale;
  }
  const Tensor codes = quantised(value, dstType);
  rows.assign(yOut, scaleOut,
              {*dstType == DType::i4 && yOut.dtype() == DType::i8 ? in_pairs(codes) : codes, scale});
}

}  // namespace foothill::ops
