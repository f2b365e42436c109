#include "opdev/context.h"

#include <dlfcn.h>

#include <algorithm>

#include "opdev/types.h"
#include "plan/descriptor.h"

namespace foothill::opdev {
namespace {

gert::RuntimeAttrs::Value readable(const ops::Attribute& attribute) {
  using Value = gert::RuntimeAttrs::Value;
  const auto convert = []<class T>(const T& given) -> Value {
    if constexpr (std::is_same_v<T, std::string>) {
      return {.kind = Value::Kind::text, .text = given};
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      return {.kind = Value::Kind::list, .list = given};
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      const std::vector<float> floats(given.begin(), given.end());
      return {.kind = Value::Kind::floats,
              .text = {reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float)}};
    } else if constexpr (std::is_scalar_v<T>) {
      const Scalar number = std::is_same_v<T, double> ? Scalar(static_cast<double>(given))
                                                      : Scalar(static_cast<int64_t>(given));
      return {.truth = !number.is_zero(),
              .narrow = static_cast<int32_t>(std::clamp<int64_t>(number.integer(), INT32_MIN, INT32_MAX)),
              .wide = number.integer(),
              .single = static_cast<float>(number.real()),
              .precise = number.real()};
    } else {
      not_built("Passing a list of lists to an author's function");
    }
  };
  return std::visit(convert, attribute);
}

}  // namespace

void keep_loaded(void* function) {
  require(function != nullptr, "The function to register is null.");
  Dl_info library{};
  if (dladdr(function, &library) != 0) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

gert::RuntimeAttrs readable(const ops::Attributes& attributes) {
  gert::RuntimeAttrs result;
  for (const auto& [name, attribute] : attributes) result.values.push_back(readable(attribute));
  return result;
}

gert::Tensor operand(const View& view, void* data) {
  return {to_shape(view.shape), to_data_type(view.dtype), data};
}

std::vector<gert::Tensor> readable(std::span<Descriptor* const> descriptors, const char* role) {
  std::vector<gert::Tensor> tensors;
  for (const Descriptor* given : descriptors) {
    require(given == nullptr || given->defect.empty(), "{} {} is malformed. {}", role, tensors.size(),
            given == nullptr ? "" : given->defect);
    tensors.push_back(given == nullptr ? gert::Tensor()
                                       : operand(given->view, given->on_host ? given->view.base : nullptr));
  }
  return tensors;
}

}  // namespace foothill::opdev
