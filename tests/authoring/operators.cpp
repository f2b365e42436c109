// Operators in the vendor's style, using every name of the authoring interface. Compiled as C++17.
#include <atomic>
#include <thread>

#include "acl/acl.h"
#include "aclnn_kernels/common/op_error_check.h"
#include "aclnn_kernels/contiguous.h"
#include "aclnn_scatter_update.h"
#include "op_api/aclnn_util.h"
#include "opdev/aicpu/aicpu_task.h"
#include "register/op_def_registry.h"
#include "scatter.h"

using namespace op;

// Names that authors define for themselves.
static constexpr size_t MAX_DIM_NUM = 8;
static constexpr size_t BATCH_DIM = 0;

namespace l0op {

static const std::initializer_list<op::DataType> DTYPE_SUPPORT_LIST_CORE = {DataType::DT_FLOAT,
                                                                            ge::DT_FLOAT16};

OP_TYPE_REGISTER(Slice);
OP_TYPE_REGISTER(SliceV2);

// Replaces the library's own.
const aclTensor* Slice(const aclTensor* x, const aclIntArray* offsets, const aclIntArray* size,
                       aclOpExecutor* executor) {
  L0_DFX(Slice, x, offsets, size);
  const aclTensor* starts = executor->ConvertToTensor(offsets, ToOpDataType(ACL_INT64));
  const aclTensor* lengths = executor->ConvertToTensor(size, ToOpDataType(ACL_INT64));
  aclTensor* y = executor->AllocTensor(x->GetDataType(), x->GetStorageFormat(), x->GetOriginalFormat());
  if (x->GetDataType() == DataType::DT_BF16) {
    INFER_SHAPE(SliceV2, OP_INPUT(x, starts, lengths), OP_OUTPUT(y), OP_EMPTY_ARG);
    ADD_TO_LAUNCHER_LIST_AICORE(SliceV2, OP_INPUT(x, starts, lengths), OP_OUTPUT(y));
    return y;
  }
  INFER_SHAPE(Slice, OP_INPUT(x, starts, lengths), OP_OUTPUT(y), OP_EMPTY_ARG);
  if (CheckType(x->GetDataType(), DTYPE_SUPPORT_LIST_CORE)) {
    OP_LOGI("on the core with %s from %ld of %lu", ToString(x->GetViewShape()).GetString(), (*offsets)[0],
            offsets->Size());
    const aclnnStatus status = ADD_TO_LAUNCHER_LIST_AICORE(Slice, OP_INPUT(x, starts, lengths), OP_OUTPUT(y));
    OP_CHECK_ADD_TO_LAUNCHER_LIST_AICORE(status != ACLNN_SUCCESS, return nullptr, "The core took no slice.");
    return y;
  }
  static internal::AicpuTaskSpace space("Slice", ge::DEPEND_CONST_VALUE, true);
  const aclnnStatus status =
      ADD_TO_LAUNCHER_LIST_AICPU(Slice, OP_ATTR_NAMES({"T", "Index"}), OP_INPUT(x, starts, lengths),
                                 OP_OUTPUT(y), OP_ATTR(x->GetDataType(), lengths->GetDataType()));
  CHECK_RET(status == ACLNN_SUCCESS, nullptr);
  return y;
}

}  // namespace l0op

namespace ops {

// Twice the padding of the built-in, and bf16.
static ge::graphStatus InferPadded(gert::InferShapeContext* context) {
  const int64_t* wide = context->GetAttrs()->GetAttrPointer<int64_t>(0);
  const int32_t* narrow = context->GetAttrs()->GetAttrPointer<int32_t>(0);
  if (*wide != *narrow || *wide == 13 || context->GetInputShape(3) != nullptr ||
      context->GetOutputShape(3) != nullptr) {
    return ge::GRAPH_FAILED;
  }
  for (size_t index = 0; index < 3; ++index) {
    const gert::Shape* in = context->GetInputShape(index);
    gert::Shape* out = context->GetOutputShape(index);
    out->SetDimNum(in->GetDimNum());
    out->SetDim(0, in->GetDim(0));
    out->SetDim(1, in->GetDim(2));
    out->SetDim(2, (in->GetDim(1) + 2 * *wide - 1) / (2 * *wide) * 2 * *wide);
    out->SetDim(3, in->GetDim(3));
    out->SetDim(1000, in->GetDim(-1));
  }
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferLikeInputs(gert::InferDataTypeContext* context) {
  for (size_t index = 0; index < 3; ++index) {
    context->SetOutputDataType(index, context->GetInputDataType(index));
  }
  return ge::GRAPH_SUCCESS;
}

IMPL_OP_INFERSHAPE(LaPreprocess).InferShape(InferPadded).InferDataType(InferLikeInputs);

// Counts from 0 to the value of a constant, in steps of an attribute.
IMPL_OP_INFERSHAPE(Count).InferShape([](gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = {*context->GetInputTensor(0)->GetData<int64_t>()};
  return ge::GRAPH_SUCCESS;
});
FOOTHILL_HOST_KERNEL(Count, [](const foothill::KernelContext& context) {
  if (context.Attr<int64_t>(0) == 0) throw std::runtime_error("the step is zero");
  for (int64_t i = 0; i < *context.Input<int64_t>(0); ++i) {
    context.Output<float>(0)[i] = i * context.Attr<float>(0);
  }
});

// Doubles the first element, and leaves the rest.
FOOTHILL_HOST_KERNEL(DoubleFirst, [](const foothill::KernelContext& context) {
  constexpr uint16_t kExponentStep = 0x400;
  *context.Output<uint16_t>(0) += kExponentStep;
});

// Waits for the caller to go on, and queues work on its own stream.
static std::atomic<aclrtStream> own_stream{nullptr};
FOOTHILL_HOST_KERNEL(Reenter, [](const foothill::KernelContext& context) {
  while (own_stream == nullptr) std::this_thread::yield();
  const auto mark = [](void* output) { *static_cast<float*>(output) = 1; };
  aclrtLaunchHostFunc(own_stream, mark, context.Output<float>(0));
});
extern "C" void Release(aclrtStream stream) { own_stream = stream; }

}  // namespace ops

using Block = const aclTensor* (*)(const aclTensor* x, const aclTensor* y, const aclIntArray* ints,
                                   aclOpExecutor* executor);

#define BLOCK(name, ...)                                                        \
  {name,                                                                        \
   []([[maybe_unused]] const aclTensor* x, [[maybe_unused]] const aclTensor* y, \
      [[maybe_unused]] const aclIntArray* ints,                                 \
      aclOpExecutor* executor) -> const aclTensor* { __VA_ARGS__; }}

static const aclTensor* Halve(const aclIntArray* ints, size_t half, aclOpExecutor* executor) {
  const aclIntArray* part =
      executor->AllocIntArray(ints->GetData() + half * ints->Size() / 2, ints->Size() / 2);
  return executor->ConvertToTensor(part, DataType::DT_INT32);
}

static const aclTensor* Counted(const aclIntArray* ints, aclOpExecutor* executor) {
  const aclTensor* count =
      executor->ConvertToTensor(executor->AllocIntArray(ints->GetData(), 1), DataType::DT_INT64);
  aclTensor* y = executor->AllocTensor(DataType::DT_FLOAT, Format::FORMAT_ND, Format::FORMAT_ND);
  INFER_SHAPE(Count, OP_INPUT(count), OP_OUTPUT(y), OP_ATTR((*ints)[1]));
  ADD_TO_LAUNCHER_LIST_AICORE(Count, OP_INPUT(count), OP_OUTPUT(y), OP_ATTR((*ints)[1]));
  return y;
}

static const std::map<std::string, Block> kBlocks = {
    BLOCK("contiguous", return l0op::Contiguous(x, executor)),
    BLOCK("cast", return l0op::Cast(l0op::Cast(x, DataType::DT_INT8, executor), x->GetDataType(), executor)),
    BLOCK("transpose", return l0op::Transpose(x, ints, executor)),
    BLOCK("reshape", return l0op::Add(l0op::Reshape(x, ints, executor), y, executor)),
    BLOCK("broadcast", return l0op::BroadcastTo(x, ints, executor)),
    BLOCK("squeeze", return l0op::Add(l0op::SqueezeNd(x, ints, executor), y, executor)),
    BLOCK("unsqueeze", return l0op::Add(l0op::UnsqueezeNd(x, ints, executor), y, executor)),
    BLOCK("arithmetic",
          return l0op::Div(l0op::Sub(l0op::Mul(x, y, executor), l0op::Neg(y, executor), executor),
                           l0op::Exp(x, executor), executor)),
    BLOCK("extremes", return l0op::Maximum(l0op::Sqrt(l0op::Abs(x, executor), executor),
                                           l0op::Minimum(x, y, executor), executor)),
    BLOCK("sum", return l0op::ReduceSum(x, ints, false, executor)),
    BLOCK("mean", return l0op::ReduceMean(x, ints, true, executor)),
    BLOCK("range", return l0op::Sub(l0op::ReduceMax(x, ints, false, executor),
                                    l0op::ReduceMin(x, ints, false, executor), executor)),
    BLOCK("slice",
          return l0op::Slice(x, executor->AllocIntArray(ints->GetData(), ints->Size() / 2),
                             executor->AllocIntArray(ints->GetData() + ints->Size() / 2, ints->Size() / 2),
                             executor)),
    BLOCK("slice at", return l0op::Slice(x, executor->AllocTensor({(*ints)[2], (*ints)[3]}, x->GetDataType()),
                                         y, Halve(ints, 1, executor), executor)),
    BLOCK("count", return Counted(ints, executor)),
    BLOCK("inferred add",
          aclTensor* sum = executor->AllocTensor(x->GetDataType(), Format::FORMAT_ND, Format::FORMAT_ND);
          INFER_SHAPE(Add, OP_INPUT(x, y), OP_OUTPUT(sum));
          ADD_TO_LAUNCHER_LIST_AICORE(Add, OP_INPUT(x, y), OP_OUTPUT(sum)); return sum),
    BLOCK("no kernel", ADD_TO_LAUNCHER_LIST_AICORE(Unheard, OP_INPUT(x), OP_OUTPUT(y)); return x),
    BLOCK("no inference", INFER_SHAPE(Unheard, OP_INPUT(x), OP_OUTPUT(y)); return x),
    BLOCK("no shape", return executor->AllocTensor(x->GetDataType(), Format::FORMAT_ND, Format::FORMAT_ND)),
};

extern "C" {

static bool HasBf16() {
  const SocVersion version = GetCurrentPlatformInfo().GetSocVersion();
  return version >= SocVersion::ASCEND910B && version <= SocVersion::ASCEND910E;
}

static bool DTypesAreValid(const aclTensor* data, const aclTensor* indices, const aclTensor* updates) {
  static const std::initializer_list<DataType> kData = {DataType::DT_FLOAT, DataType::DT_BF16,
                                                        DataType::DT_HIFLOAT8};
  OP_CHECK_DTYPE_NOT_SUPPORT(data, kData, return false);
  OP_CHECK_DTYPE_NOT_MATCH(updates, data->GetDataType(), return false);
  OP_CHECK_DTYPE_NOT_MATCH(indices, DataType::DT_INT64, return false);
  if (data->GetDataType() == DataType::DT_BF16 && !HasBf16()) {
    OP_LOGE(ACLNN_ERR_PARAM_INVALID, "No %s on %s.", ToString(data->GetDataType()).GetString(),
            ToString(GetCurrentPlatformInfo().GetSocVersion()).GetString());
    return false;
  }
  return true;
}

// Replaces the library's own.
ACLNN_API aclnnStatus aclnnInplaceScatterUpdateGetWorkspaceSize(aclTensor* data, const aclTensor* indices,
                                                                const aclTensor* updates, int64_t axis,
                                                                uint64_t* workspaceSize,
                                                                aclOpExecutor** executor) {
  L2_DFX_PHASE_1(aclnnInplaceScatterUpdate, DFX_IN(data, indices, updates, axis), DFX_OUT(data));
  auto recording = CREATE_EXECUTOR();
  CHECK_RET(recording.get() != nullptr, ACLNN_ERR_INNER_CREATE_EXECUTOR);
  OP_CHECK_NULL(updates, return ACLNN_ERR_PARAM_NULLPTR);
  CHECK_RET(DTypesAreValid(data, indices, updates), ACLNN_ERR_PARAM_INVALID);
  if (updates->IsEmpty() || data->GetViewShape().GetDimNum() > MAX_DIM_NUM ||
      data->GetViewShape().GetDim(BATCH_DIM) == 7) {
    OP_LOGE(ACLNN_ERR_PARAM_INVALID, "The author dislikes this shape.");
    return ACLNN_ERR_PARAM_INVALID;
  }
  const aclTensor* result =
      l0op::Scatter(l0op::Contiguous(data, recording.get()), l0op::Contiguous(indices, recording.get()),
                    l0op::Contiguous(updates, recording.get()), axis, recording.get());
  CHECK_RET(l0op::ViewCopy(result, data, recording.get()) != nullptr, ACLNN_ERR_INNER_NULLPTR);
  *workspaceSize = recording->GetWorkspaceSize();
  recording.ReleaseTo(executor);
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnInplaceScatterUpdate(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                      aclrtStream stream) {
  L2_DFX_PHASE_2(aclnnInplaceScatterUpdate);
  return CommonOpExecutorRun(workspace, workspaceSize, executor, stream);
}

// Runs one of kBlocks into `out`, and looks at no status.
aclnnStatus aclnnBlockGetWorkspaceSize(const char* block, const aclTensor* x, const aclTensor* y,
                                       const aclIntArray* ints, aclTensor* out, uint64_t* workspaceSize,
                                       aclOpExecutor** executor) {
  L2_DFX_PHASE_1(aclnnBlock, DFX_IN(), DFX_OUT());
  auto recording = CREATE_EXECUTOR();
  OP_LOGW("statuses go unchecked");
  OP_LOGD("the block is %s", block);
  l0op::ViewCopy(kBlocks.at(block)(x, y, ints, recording.get()), out, recording.get());
  *workspaceSize = recording->GetWorkspaceSize();
  recording.ReleaseTo(executor);
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnBlock(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return CommonOpExecutorRun(workspace, workspaceSize, executor, stream);
}

const char* Platform() {
  static const std::string text =
      std::string(ToString(GetCurrentPlatformInfo().GetSocVersion()).GetString()) +
      (HasBf16() ? " bf16" : "") + (IsRegBase() && Ops::NN::AclnnUtil::IsRegbase() ? " registers " : " ") +
      ToString(Format::FORMAT_FRACTAL_NZ).GetString();
  return text.c_str();
}
}
