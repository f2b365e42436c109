// Turns the tensors that ATB's callers pass into an operator's typed parameters.
#pragma once

#include <span>

#include "abi/atb/interface.h"
#include "ops/core/parameters.h"
#include "plan/descriptor.h"

struct aclTensor;

namespace foothill::abi {

// A tensor under its parameter's name. An absent one has no dtype.
struct Given {
  Given(const char* parameter, const atb::Tensor& tensor);
  // The C functions are told of no place, so the allocation map says whether it is on the host.
  Given(const char* parameter, const aclTensor* tensor);

  const char* name;
  Descriptor descriptor;
};

// Tensors are shown to observers in the order in which they are asked for.
class Binder {
 public:
  Binder(Plan& plan, std::span<Given> tensors) : plan_(plan), tensors_(tensors) {}

  ops::In in(const char* name) { return bind<ops::In>(name); }
  ops::Out out(const char* name) { return bind<ops::Out>(name); }
  // The values of a vector on the host, or of one of the two rows of a matrix there.
  ops::Ints on_host(const char* name, int row = 0);

  // These are absent unless the mode has a use for them.
  ops::In in_if(bool used, const char* name) { return used ? in(name) : ops::In(ops::Name{name}); }
  ops::Out out_if(bool used, const char* name) { return used ? out(name) : ops::Out(ops::Name{name}); }
  ops::Ints on_host_if(bool used, const char* name) {
    return used ? on_host(name) : ops::Ints(ops::Name{name});
  }
  ops::In optional(const char* name) { return in_if(has(name), name); }

  bool has(const char* name) { return find(name) != nullptr; }
  bool is_on_host(const char* name);

 private:
  template <class T>
  T bind(const char* name);
  // Null for an absent tensor, which `at` refuses.
  Descriptor* find(std::string_view name);
  Descriptor& at(std::string_view name);

  Plan& plan_;
  std::span<Given> tensors_;
};

// The dense view that a caller describes, at `data`.
View view_of(const atb::TensorDesc& desc, void* data);

}  // namespace foothill::abi
