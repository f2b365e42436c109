// OpDef, in which an Ascend C operator declares its parameters and its functions. C++17.
#pragma once

#include <deque>

#include "foothill/tiling.h"

namespace foothill::ascendc::inline v1 {
struct Kernel;
}

namespace foothill::authoring {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class DependScope { ALL, TILING };

// The lists of dtypes are columns: a call takes the same place in each.
struct OpParamDef {
  OpParamDef& ParamType(Option given) { return option = given, *this; }
  OpParamDef& DataType(std::vector<ge::DataType> column) { return dtypes = std::move(column), *this; }
  OpParamDef& DataTypeList(std::vector<ge::DataType> choices) {
    return combines = true, DataType(std::move(choices));
  }
  OpParamDef& ValueDepend(Option given, DependScope /*scope*/ = DependScope::ALL) {
    return is_constant = given != IGNORE, *this;
  }
  OpParamDef& Format(const std::vector<ge::Format>& column) { return formats = column, *this; }
  OpParamDef& FormatList(const std::vector<ge::Format>& choices) { return Format(choices); }
  OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>& /*column*/) { return *this; }
  // A kernel always gets dense tensors.
  OpParamDef& AutoContiguous() { return *this; }
  OpParamDef& IgnoreContiguous() { return *this; }

  std::string name;
  Option option = REQUIRED;
  std::vector<ge::DataType> dtypes;
  std::vector<ge::Format> formats;
  bool combines = false;  // each of its dtypes goes with every column
  bool is_constant = false;
};

// The aclnn function takes every attribute, so a default serves nothing.
struct OpAttrDef {
  OpAttrDef& AttrType(Option /*option*/) { return *this; }
  OpAttrDef& Bool(bool = false) { return type = "bool", *this; }
  OpAttrDef& Int(int64_t = 0) { return type = "int", *this; }
  OpAttrDef& Float(float = 0) { return type = "float", *this; }
  OpAttrDef& String(const char* = "") { return type = "string", *this; }
  OpAttrDef& ListInt(const std::vector<int64_t>& = {}) { return type = "ints", *this; }
  OpAttrDef& ListFloat(const std::vector<float>& = {}) { return type = "floats", *this; }

  std::string name;
  std::string type;
};

struct Parameters {
  OpParamDef& Input(const char* name) { return inputs.emplace_back(OpParamDef{name, REQUIRED, {}, {}}); }
  OpParamDef& Output(const char* name) { return outputs.emplace_back(OpParamDef{name, REQUIRED, {}, {}}); }

  std::deque<OpParamDef> inputs;
  std::deque<OpParamDef> outputs;
};

// Its parameters replace those of the same name on one chip. Its flags are for the graph engine.
struct OpAICoreConfig : Parameters {
  explicit OpAICoreConfig(const char* /*chip*/ = "") {}

  OpAICoreConfig& DynamicCompileStaticFlag(bool) { return *this; }
  OpAICoreConfig& DynamicFormatFlag(bool) { return *this; }
  OpAICoreConfig& DynamicRankSupportFlag(bool) { return *this; }
  OpAICoreConfig& DynamicShapeSupportFlag(bool) { return *this; }
  OpAICoreConfig& NeedCheckSupportFlag(bool) { return *this; }
  OpAICoreConfig& PrecisionReduceFlag(bool) { return *this; }
  OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
    if (std::strcmp(key, "opFile.value") == 0) file = value;
    return *this;
  }

  std::string file;  // the kernel's, if it is not named after the operator
};

struct OpAICoreDef {
  OpAICoreDef& SetTiling(ge::graphStatus (*function)(gert::TilingContext*)) {
    return tiling = function, *this;
  }
  OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = OpAICoreConfig()) {
    configs.emplace_back(chip, config);
    return *this;
  }

  ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
  std::vector<std::pair<std::string, OpAICoreConfig>> configs;
};

struct OpDef : Parameters {
  explicit OpDef(const char* type) : operator_name(type) {}

  OpAttrDef& Attr(const char* name) { return attributes.emplace_back(OpAttrDef{name, ""}); }
  OpDef& SetInferShape(ge::graphStatus (*function)(gert::InferShapeContext*)) {
    return infer_shape = function, *this;
  }
  OpDef& SetInferDataType(ge::graphStatus (*function)(gert::InferDataTypeContext*)) {
    return infer_dtype = function, *this;
  }
  OpAICoreDef& AICore() { return core; }

  std::string operator_name;
  std::deque<OpAttrDef> attributes;
  ge::graphStatus (*infer_shape)(gert::InferShapeContext*) = nullptr;
  ge::graphStatus (*infer_dtype)(gert::InferDataTypeContext*) = nullptr;
  OpAICoreDef core;
};

bool add_op_def(const OpDef& definition);

// The rest is for `foothill build`. It reads the definitions as JSON, and compiles a kernel for each column.
const char* describe_op_defs(const char* chip);

struct Variant {
  std::vector<ge::DataType> dtypes;  // of the inputs, and then the outputs
  bool has_key;                      // whether it was compiled for one tiling key
  uint64_t key;
  void (*describe)(ascendc::Kernel*);
};

bool add_variants(const char* name, const char* chip, std::vector<Variant> variants);

}  // namespace foothill::authoring

#define OP_ADD(Name, ...) \
  [[maybe_unused]] static const bool foothill_added_##Name = ::foothill::authoring::add_op_def(Name(#Name))
