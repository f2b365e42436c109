// Hands an operator's body its typed parameters, one after another.
#pragma once

#include <span>
#include <type_traits>

#include "ops/core/parameters.h"

namespace foothill::ops {

// What the generator read of one parameter.
struct Parameter {
  const char* name;
  bool optional;
  enum class Role : uint8_t { input, output, attribute } role;  // aclnn's plain values are attributes
  // How a C caller passes it.
  enum class Kind : uint8_t {
    tensor,
    host_tensor,
    tensor_list,
    scalar,
    scalar_list,
    ints,
    bools,
    reals,
    text,
    integer,
    real
  } kind;
};

class Arguments;

// The generator writes one for each head, such as ACLNN_OP.
struct Operator {
  std::string_view name;
  std::span<const Parameter> parameters;
  void (*body)(Arguments&);
};

template <class T>
using As = std::type_identity<T>;

class Arguments {
 public:
  virtual ~Arguments() = default;

  virtual In take(As<In>) = 0;
  virtual Out take(As<Out>) = 0;
  virtual Ins take(As<Ins>) = 0;
  virtual Outs take(As<Outs>) = 0;
  virtual Ints take(As<Ints>) = 0;
  virtual Bools take(As<Bools>) = 0;
  virtual Reals take(As<Reals>) = 0;
  virtual Number take(As<Number>) = 0;
  virtual Numbers take(As<Numbers>) = 0;
  virtual Int take(As<Int>) = 0;
  virtual Real take(As<Real>) = 0;
  virtual Flag take(As<Flag>) = 0;
  virtual Text take(As<Text>) = 0;
  virtual Type take(As<Type>) = 0;
};

template <class... Parameters>
void invoke(void (*body)(Parameters...), Arguments& arguments) {
  struct InOrder {
    InOrder(void (*body)(Parameters...), Parameters&&... taken) { body(std::move(taken)...); }
  };
  // Only braces evaluate from left to right.
  [[maybe_unused]] const InOrder call{body, arguments.take(As<Parameters>())...};
}

}  // namespace foothill::ops
