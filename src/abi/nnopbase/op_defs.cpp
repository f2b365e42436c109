// What the macros of an Ascend C operator's host side call.
#include "opdev/op_defs.h"

#include "abi/guard.h"
#include "base/chip.h"
#include "opdev/context.h"
#include "opdev/registration.h"

namespace foothill::authoring {
namespace {

using opdev::OpDefs;

bool update(const char* name, FunctionRef<void(OpDefs&)> change) {
  return abi::guard(name, [&] {
           const std::lock_guard lock(opdev::op_defs().mutex);
           change(opdev::op_defs());
         }) == 0;
}

}  // namespace

uint64_t memory_bytes(int memory) {
  return abi::guard_or<uint64_t>(0, "GetCoreMemSize", [&] {
    // The last 256 bytes of L1 and UB are the system's.
    const std::array<int64_t, 7> sizes = {64 << 10,           64 << 10,        128 << 10,
                                          (512 << 10) - 256,  chip().l2_bytes, chip().ub_bytes - 256,
                                          chip().memory_bytes};
    return sizes.at(memory);
  });
}

bool declare_tiling_field(const char* owner, const char* type, const char* name, size_t length) {
  return update(owner, [&](OpDefs& all) {
    std::vector<opdev::TilingField>& fields = all.tiling_structs[owner];
    if (std::ranges::count(fields, name, &opdev::TilingField::name) == 0)
      fields.push_back({.type = type, .name = name, .length = length});
  });
}

bool declare_tiling_data(const char* operator_name, const char* owner) {
  return update(owner, [&](OpDefs& all) { all.struct_of_operator[operator_name] = owner; });
}

bool add_op_def(const OpDef& definition) {
  const char* const name = definition.operator_name.c_str();
  if (definition.infer_shape != nullptr) Registration(name).InferShape(definition.infer_shape);
  if (definition.infer_dtype != nullptr) Registration(name).InferDataType(definition.infer_dtype);
  return update(name,
                [&](OpDefs& all) { all.operators[name].definition = std::make_shared<OpDef>(definition); });
}

Registration& Registration::Tiling(ge::graphStatus (*tile)(gert::TilingContext*), size_t /*capacity*/) {
  update(name_, [&](OpDefs& all) { all.operators[name_].tile = tile; });
  return *this;
}

Registration& Registration::TilingParse(ge::graphStatus (*parse)(gert::TilingParseContext*),
                                        std::shared_ptr<void> (*make_info)()) {
  update(name_, [&](OpDefs& all) {
    all.operators[name_].parse = parse;
    all.operators[name_].make_info = make_info;
  });
  return *this;
}

const char* describe_op_defs(const char* chip) {
  thread_local std::string description;
  return abi::guard_or<const char*>(nullptr, __func__,
                                    [&] { return (description = opdev::describe_op_defs(chip)).c_str(); });
}

bool add_variants(const char* name, const char* chip, std::vector<Variant> variants) {
  return abi::guard(name, [&] { opdev::register_variants(name, chip, std::move(variants)); }) == 0;
}

}  // namespace foothill::authoring
