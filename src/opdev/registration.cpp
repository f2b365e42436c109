#include "opdev/registration.h"

#include "device/host_kernel.h"
#include "opdev/context.h"
#include "opdev/types.h"
#include "ops/core/registry.h"
#include "plan/descriptor.h"
#include "plan/plan.h"

namespace foothill::opdev {
namespace {

template <class Context>
Context run_inference(ge::graphStatus (*infer)(Context*), const ops::NamedCall& call,
                      std::span<const ops::TensorType> outputs) {
  Context context;
  context.attributes = readable(call.attributes);
  context.inputs = readable(call.inputs, "Input");
  for (const ops::TensorType& output : outputs) context.outputs.push_back({{}, to_data_type(output.dtype)});
  const ge::graphStatus status = infer(&context);
  require(status == ge::GRAPH_SUCCESS, "The registered function returned {:#x}.", status);
  return context;
}

// What a host kernel's launches have in common.
struct Invocation {
  void (*kernel)(const KernelContext&);
  std::string_view name;
  gert::RuntimeAttrs attributes;
  size_t inputs;
};

void invoke(const void* state, std::span<const HostOperand> operands) {
  const Invocation& invocation = *static_cast<const Invocation*>(state);
  KernelContext context;
  context.attributes = invocation.attributes;
  for (const HostOperand& given : operands) {
    auto& side = context.inputs.size() < invocation.inputs ? context.inputs : context.outputs;
    side.push_back(operand(*given.view, given.data));
  }
  try {
    invocation.kernel(context);
  } catch (const std::exception& error) {
    fault("The host kernel of {} failed: {}", invocation.name, error.what());
  }
}

std::vector<Tensor> bind_all(std::span<Descriptor* const> descriptors, const char* role, Plan& plan) {
  std::vector<Tensor> tensors;
  for (Descriptor* descriptor : descriptors) {
    const ops::Name name{role, static_cast<int>(tensors.size())};
    tensors.push_back(descriptor == nullptr ? ops::In(name) : ops::In(name, plan, *descriptor));
  }
  return tensors;
}

}  // namespace

void register_shape_inference(std::string_view name, ge::graphStatus (*infer)(gert::InferShapeContext*)) {
  keep_loaded(reinterpret_cast<void*>(infer));
  ops::register_shape_inference(name,
                                [infer](const ops::NamedCall& call, std::span<ops::TensorType> outputs) {
                                  const gert::InferShapeContext context = run_inference(infer, call, outputs);
                                  for (size_t index = 0; index < outputs.size(); ++index) {
                                    outputs[index].shape = to_dims(context.outputs[index].shape);
                                    check_shape(outputs[index].shape);
                                  }
                                });
}

void register_dtype_inference(std::string_view name, ge::graphStatus (*infer)(gert::InferDataTypeContext*)) {
  keep_loaded(reinterpret_cast<void*>(infer));
  ops::register_dtype_inference(
      name, [infer](const ops::NamedCall& call, std::span<ops::TensorType> outputs) {
        const gert::InferDataTypeContext context = run_inference(infer, call, outputs);
        for (size_t index = 0; index < outputs.size(); ++index) {
          const ge::DataType dtype = context.outputs[index].dtype;
          if (dtype != ge::DT_UNDEFINED) outputs[index].dtype = dtype_from_code(dtype);
        }
      });
}

void register_host_kernel(std::string_view name, void (*kernel)(const KernelContext&)) {
  keep_loaded(reinterpret_cast<void*>(kernel));
  ops::register_lowering(name, [kernel, name = ops::intern(name)](const ops::NamedCall& call, Plan& plan) {
    const Invocation invocation{kernel, name, readable(call.attributes), call.inputs.size()};
    const std::vector<Tensor> inputs = bind_all(call.inputs, "input", plan);
    // Updated rather than written, as a kernel may leave part of an output as it is.
    plan.record_lists(HostKernel{invoke, std::make_shared<Invocation>(invocation)}, inputs,
                      bind_all(call.outputs, "output", plan));
  });
}

}  // namespace foothill::opdev
