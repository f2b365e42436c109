// An author's executor in phase one: a plan, and the tensors that were handed out from it.
#pragma once

#include <deque>
#include <exception>
#include <span>

#include "base/function_ref.h"
#include "opdev/handles.h"
#include "ops/core/by_name.h"
#include "plan/executable.h"
#include "plan/plan.h"

namespace foothill::opdev {

class Recorder {
 public:
  explicit Recorder(std::string_view function);

  // Runs one step of the recording. A failure is kept, and every later step and `release` throw it again.
  void attempt(FunctionRef<void()> step);

  ops::In input(const aclTensor* tensor, const char* name);
  ops::Out output(const aclTensor* tensor, const char* name);
  aclTensor* hand_out(const Tensor& value, Format original_format = Format::nd);
  // Without a shape it can only be given to `infer_shapes`.
  aclTensor* allocate(const Dims* shape, DType dtype, Format storage_format, Format original_format);
  aclIntArray* allocate_array(std::span<const int64_t> values);
  aclTensor* constant(std::span<const Scalar> values, DType dtype);

  void infer_shapes(std::string_view name, std::span<const authoring::Group> groups);
  void launch(std::string_view name, std::span<const authoring::Group> groups);

  int64_t workspace_bytes();
  Executable release();

 private:
  void give_shape(Descriptor& descriptor, const Dims& shape);

  Executable executable_;
  Plan plan_;
  std::deque<Object<aclTensor>> tensors_;
  std::deque<Object<aclIntArray>> arrays_;
  std::deque<std::vector<int64_t>> constants_;
  std::exception_ptr failure_;
  bool finished_ = false;
};

}  // namespace foothill::opdev
