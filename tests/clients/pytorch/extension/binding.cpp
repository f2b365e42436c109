// An aclnn operator and then an Ascend C kernel, on torch_npu's current stream.
#include <torch/extension.h>

#include "aclnnop/aclnn_abs.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"
#include "torch_npu/csrc/framework/OpCommand.h"

void launch_twice(uint32_t blocks, void* stream, void* memory);

namespace {

aclTensor* described(const at::Tensor& vector) {
  const int64_t length = vector.numel();
  const int64_t stride = 1;
  return aclCreateTensor(&length, 1, ACL_FLOAT, &stride, 0, ACL_FORMAT_ND, &length, 1, vector.data_ptr());
}

at::Tensor twice_abs(const at::Tensor& x) {
  const at::Tensor out = at::empty_like(x);
  void* const stream = c10_npu::getCurrentNPUStream().stream(false);
  at_npu::native::OpCommand::RunOpApi("twice_abs", [=] {
    aclTensor* const self = described(x);
    aclTensor* const result = described(out);
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    int status = aclnnAbsGetWorkspaceSize(self, result, &bytes, &executor);
    if (status == 0) status = aclnnAbs(nullptr, bytes, executor, stream);
    if (status == 0) launch_twice(x.numel() / 64, stream, out.data_ptr());
    aclDestroyTensor(self);
    aclDestroyTensor(result);
    return status;
  });
  return out;
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("twice_abs", twice_abs); }
