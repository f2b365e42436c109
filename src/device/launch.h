// One run of a primitive: its attributes, its operands and, once it is prepared, its kernel.
#pragma once

#include <any>
#include <memory>
#include <string_view>
#include <vector>

#include "base/view.h"

namespace foothill {

enum class Access : uint8_t {
  read,
  write,   // every element is written and none is read
  update,  // some elements are read or written in place
};

// The memory that an operand lies in. Binding a plan gives each its address.
struct Storage {
  enum class Kind : uint8_t {
    fixed,      // at `view.base` for good, as a plan's constants are
    argument,   // one of the caller's tensors
    temporary,  // in the workspace
  };

  static Storage argument(int32_t slot) { return {Kind::argument, slot}; }
  static Storage temporary(int32_t number) { return {Kind::temporary, number}; }

  bool is_argument() const { return kind == Kind::argument; }
  bool is_temporary() const { return kind == Kind::temporary; }
  bool operator==(const Storage&) const = default;

  Kind kind = Kind::fixed;
  int32_t index = 0;
};

struct Operand {
  View view;
  Access access = Access::read;
  Storage storage;
};

class PreparedKernel;

// What Backend::prepare chose for a launch. It stays valid when the operands move to other addresses.
struct KernelChoice {
  static constexpr std::string_view kPortable = "portable";
  std::string_view name;
  std::shared_ptr<const PreparedKernel> kernel;
};

struct Launch {
  std::string_view primitive;  // the kName of the attribute struct
  std::any attributes;
  std::vector<Operand> operands;  // in the order that the attribute struct lists
  KernelChoice choice;

  template <class Attributes>
  const Attributes& as() const {
    return std::any_cast<const Attributes&>(attributes);
  }
  const View& operator[](size_t operand) const { return operands[operand].view; }
};

}  // namespace foothill
