#include "opdev/op_defs.h"

#include <nlohmann/json.hpp>

#include "base/chip.h"
#include "base/error.h"

namespace foothill::opdev {
namespace {

using authoring::OpParamDef;
using nlohmann::json;

json described(const std::deque<OpParamDef>& parameters, const std::deque<OpParamDef>& replacements) {
  json list = json::array();
  for (const OpParamDef& usual : parameters) {
    const auto own = std::ranges::find(replacements, usual.name, &OpParamDef::name);
    const OpParamDef& parameter = own != replacements.end() ? *own : usual;
    list.push_back({{"name", parameter.name},
                    {"is_optional", parameter.option == authoring::OPTIONAL},
                    {"is_list", parameter.option == authoring::DYNAMIC},
                    {"is_constant", parameter.is_constant},
                    {"combines", parameter.combines},
                    {"dtypes", parameter.dtypes},
                    {"formats", parameter.formats}});
  }
  return list;
}

bool names_family_of(std::string_view typed, const Chip& chip) {
  try {
    return find_chip(typed).family == chip.family;
  } catch (const Error&) {
    return false;  // a chip that Foothill cannot be
  }
}

}  // namespace

// Libraries register as they load, and a fork keeps them.
OpDefs& op_defs() {
  static auto& instance = *new OpDefs;
  return instance;
}

const authoring::OpAICoreConfig* config_for(const authoring::OpDef& definition, std::string_view chip) {
  for (const auto& [name, config] : definition.core.configs) {
    if (names_family_of(name, find_chip(chip))) return &config;
  }
  return nullptr;
}

std::string describe_op_defs(std::string_view chip) {
  OpDefs& all = op_defs();
  const std::lock_guard lock(all.mutex);
  json result = {
      {"operators", json::array()}, {"structs", json::object()}, {"struct_of", all.struct_of_operator}};
  for (const auto& [name, defined] : all.operators) {
    if (!defined.definition) continue;
    const authoring::OpDef& definition = *defined.definition;
    const authoring::OpAICoreConfig* const found = config_for(definition, chip);
    const authoring::OpAICoreConfig config = found != nullptr ? *found : authoring::OpAICoreConfig();
    json attributes = json::array();
    for (const authoring::OpAttrDef& attribute : definition.attributes)
      attributes.push_back({{"name", attribute.name}, {"type", attribute.type}});
    result["operators"].push_back({{"name", name},
                                   {"is_for_chip", found != nullptr},
                                   {"file", config.file},
                                   {"inputs", described(definition.inputs, config.inputs)},
                                   {"outputs", described(definition.outputs, config.outputs)},
                                   {"attributes", attributes}});
  }
  for (const auto& [name, fields] : all.tiling_structs) {
    for (const TilingField& field : fields)
      result["structs"][name].push_back(
          {{"type", field.type}, {"name", field.name}, {"length", field.length}});
  }
  return result.dump();
}

}  // namespace foothill::opdev
