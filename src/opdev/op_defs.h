// The Ascend C operators that loaded libraries have defined. Their parts register in any order.
#pragma once

#include <map>
#include <mutex>

#include "foothill/op_def.h"

namespace foothill::opdev {

struct DefinedOperator {
  std::shared_ptr<const authoring::OpDef> definition;
  ge::graphStatus (*tile)(gert::TilingContext*) = nullptr;
  ge::graphStatus (*parse)(gert::TilingParseContext*) = nullptr;
  std::shared_ptr<void> (*make_info)() = nullptr;
};

struct TilingField {
  std::string type;
  std::string name;
  size_t length;
};

struct OpDefs {
  std::mutex mutex;
  std::map<std::string, DefinedOperator> operators;
  std::map<std::string, std::vector<TilingField>> tiling_structs;
  std::map<std::string, std::string> struct_of_operator;
};

OpDefs& op_defs();

// Null if the operator is not for that chip.
const authoring::OpAICoreConfig* config_for(const authoring::OpDef& definition, std::string_view chip);

// As JSON, for python/foothill/ascendc/project.py.
std::string describe_op_defs(std::string_view chip);

// Makes the name an operator that tiles, and then launches one of these kernels.
void register_variants(const std::string& name, std::string_view chip,
                       std::vector<authoring::Variant> variants);

}  // namespace foothill::opdev
