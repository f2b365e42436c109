// The one registry of operator names. A name leads to shape inference, dtype inference and a lowering, each
// either built in or registered by an author, whose registration wins.
#pragma once

#include <functional>

#include "ops/core/by_name.h"

namespace foothill::ops {

struct TensorType {
  Dims shape;
  DType dtype = DType::undefined;
};

using TypeInference = std::function<void(const NamedCall&, std::span<TensorType> outputs)>;
using Lowering = std::function<void(const NamedCall&, Plan&)>;

void register_shape_inference(std::string_view name, TypeInference inference);
void register_dtype_inference(std::string_view name, TypeInference inference);
void register_lowering(std::string_view name, Lowering lowering);

// A copy of `name` that lasts as long as the process, as a queued task's must.
std::string_view intern(std::string_view name);

// Those of a built-in, in order; none for any other name.
std::vector<std::string> attribute_names(std::string_view name);

// The outputs' shapes and dtypes, whatever shapes the call's outputs have now.
std::vector<TensorType> infer(std::string_view name, const NamedCall& call);

// Refuses outputs that differ from what `infer` gives.
void check_outputs(std::string_view name, const NamedCall& call);
// The same, if an author has registered shape inference. A built-in's lowering checks for itself.
void check_outputs_as_registered(std::string_view name, const NamedCall& call);

// Records the operator. Fails, as not built, for a name without a lowering.
void lower(std::string_view name, const NamedCall& call, Plan& plan);

// Where the packages of ASCEND_CUSTOM_OPP_PATH would have their libraries, in the order of the search.
std::vector<std::string> custom_libraries();

}  // namespace foothill::ops
