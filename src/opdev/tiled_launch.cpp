// Phase one of an Ascend C operator: it picks the kernel for the dtypes, tiles, and records one launch.
#include <numeric>

#include "base/chip.h"
#include "kernel/ascendc/function.h"
#include "opdev/context.h"
#include "opdev/op_defs.h"
#include "ops/core/registry.h"
#include "plan/descriptor.h"
#include "plan/plan.h"

namespace foothill::opdev {
namespace {

using authoring::OpDef;
using authoring::OpParamDef;
using authoring::Variant;

constexpr size_t kTilingCapacity = size_t{32} << 10;

DefinedOperator defined(const std::string& name) {
  const std::lock_guard lock(op_defs().mutex);
  return op_defs().operators[name];
}

void expect_given(const std::deque<OpParamDef>& parameters, std::span<Descriptor* const> given,
                  const char* role) {
  for (const OpParamDef& parameter : parameters) {
    if (parameter.option == authoring::DYNAMIC)
      not_built("The dynamic parameter {} of an Ascend C kernel", parameter.name);
  }
  require(given.size() == parameters.size(), "It has {} {}, but is given {}.", parameters.size(), role,
          given.size());
  for (size_t place = 0; place < given.size(); ++place) {
    if (given[place] == nullptr && parameters[place].option == authoring::REQUIRED)
      fail(Status::null_parameter, "{} is null.", parameters[place].name);
  }
}

std::string listed(std::span<const ge::DataType> dtypes) {
  std::string list;
  for (const ge::DataType dtype : dtypes)
    list += text("{}{}", list.empty() ? "" : ", ",
                 dtype == ge::DT_UNDEFINED ? "none" : describe(static_cast<DType>(dtype)));
  return text("({})", list);
}

// Those that differ only by their tiling keys.
std::vector<const Variant*> variants_for(const std::vector<Variant>& variants,
                                         const gert::TilingContext& context) {
  std::vector<ge::DataType> given;
  for (const auto* side : {&context.inputs, &context.outputs})
    std::ranges::transform(*side, std::back_inserter(given), &gert::Tensor::dtype);
  const auto suits = [](ge::DataType has, ge::DataType wanted) {
    return has == wanted || has == ge::DT_UNDEFINED;
  };
  std::vector<const Variant*> found;
  for (const Variant& variant : variants) {
    if (std::ranges::equal(given, variant.dtypes, suits)) found.push_back(&variant);
  }
  if (!found.empty()) return found;
  std::string columns;
  for (const Variant& variant : variants)
    columns += columns.ends_with(listed(variant.dtypes)) ? "" : " " + listed(variant.dtypes);
  refuse("Its tensors' dtypes are {}, but its OpDef lists only{}.", listed(given), columns);
}

void run_tiling(const DefinedOperator& op, gert::TilingContext& context) {
  const auto tile = op.definition->core.tiling != nullptr ? op.definition->core.tiling : op.tile;
  require(tile != nullptr, "It has no tiling function.");
  const std::shared_ptr<void> info = op.make_info != nullptr ? op.make_info() : nullptr;
  context.compiled = info.get();
  ge::graphStatus status = op.parse != nullptr ? op.parse(&context) : ge::GRAPH_SUCCESS;
  if (status == ge::GRAPH_SUCCESS) status = tile(&context);
  if (status != ge::GRAPH_SUCCESS) fail(Status::tiling_failed, "Its tiling function returned {:#x}.", status);
  require(context.tiling.GetDataSize() <= kTilingCapacity,
          "Its tiling data has {} bytes, which is over the limit of {}.", context.tiling.GetDataSize(),
          kTilingCapacity);
}

// An input that is also an output reaches the kernel at one address, as on a card.
void record(const OpDef& definition, const ops::NamedCall& call, Plan& plan, ascendc::TiledCall tiled,
            int64_t workspace_bytes) {
  std::vector<Tensor> reads;
  std::vector<Tensor> updates;
  const auto bound = [&](const OpParamDef& parameter, Descriptor* descriptor) -> Tensor {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a whole std::string
    const ops::Name name{ops::intern(parameter.name).data()};
    return descriptor == nullptr ? ops::In(name) : ops::In(name, plan, *descriptor);
  };
  const auto same_as = [](const Descriptor* a, const Descriptor* b) {
    return a != nullptr && b != nullptr &&
           (a == b ||
            (a->view.base != nullptr && a->view.dtype == b->view.dtype && same_elements(a->view, b->view)));
  };
  // With no output, it must be writing its inputs.
  std::vector<Tensor>& inputs = call.outputs.empty() ? updates : reads;
  const size_t first_output = call.inputs.size();
  for (size_t place = 0; place < call.inputs.size(); ++place) {
    const auto output = std::ranges::find_if(
        call.outputs, [&](const Descriptor* each) { return same_as(each, call.inputs[place]); });
    const bool is_output = output != call.outputs.end();
    inputs.push_back(bound(definition.inputs[place], is_output ? nullptr : call.inputs[place]));
    tiled.parameters.push_back({ops::intern(definition.inputs[place].name),
                                is_output ? first_output + (output - call.outputs.begin()) : place});
  }
  for (size_t place = 0; place < call.outputs.size(); ++place) {
    updates.push_back(bound(definition.outputs[place], call.outputs[place]));
    tiled.parameters.push_back({ops::intern(definition.outputs[place].name), first_output + place});
  }
  updates.push_back(workspace_bytes == 0 ? Tensor() : plan.empty({workspace_bytes}, DType::u8));
  tiled.parameters.push_back({"workspace", first_output + call.outputs.size()});
  plan.record_lists(HostKernel{.on_cores = ascendc::operator_kernel(std::move(tiled))}, reads, updates);
}

void lower(const std::string& name, const std::vector<Variant>& variants, const ops::NamedCall& call,
           Plan& plan) {
  const DefinedOperator op = defined(name);
  require(op.definition != nullptr, "It has no OpDef.");
  require(config_for(*op.definition, chip().name) != nullptr, "Its OpDef has no AddConfig for {}.",
          chip().name);
  expect_given(op.definition->inputs, call.inputs, "inputs");
  expect_given(op.definition->outputs, call.outputs, "outputs");
  gert::TilingContext context{{.name = name.c_str()},
                              readable(call.inputs, "Input"),
                              readable(call.outputs, "Output"),
                              readable(call.attributes),
                              gert::TilingData(kTilingCapacity)};
  const std::vector<const Variant*> candidates = variants_for(variants, context);
  const auto is_empty = [](const Descriptor* output) {
    return output == nullptr || output->view.numel() == 0;
  };
  if (!call.outputs.empty() && std::ranges::all_of(call.outputs, is_empty)) return;
  run_tiling(op, context);
  const auto variant = std::ranges::find_if(
      candidates, [&](const Variant* each) { return !each->has_key || each->key == context.tiling_key; });
  require(variant != candidates.end(), "The tiling's key is {}, for which the kernel has no TILING_KEY_IS.",
          context.tiling_key);
  const auto* const bytes = static_cast<const std::byte*>(context.tiling.GetData());
  ascendc::TiledCall tiled{.blocks = context.blocks,
                           .tiling_key = context.tiling_key,
                           .tiling = {bytes, bytes + context.tiling.GetDataSize()}};
  (*variant)->describe(&tiled.kernel);
  record(*op.definition, call, plan, std::move(tiled),
         std::reduce(context.workspaces.begin(), context.workspaces.begin() + context.workspace_count));
}

}  // namespace

void register_variants(const std::string& name, std::string_view built_for, std::vector<Variant> variants) {
  for (const Variant& variant : variants) keep_loaded(reinterpret_cast<void*>(variant.describe));
  ops::register_lowering(name, [name, &built = find_chip(built_for), variants = std::move(variants)](
                                   const ops::NamedCall& call, Plan& plan) {
    require(!variants.empty(), "It was built for {}, for which its OpDef has no AddConfig.", built.name);
    lower(name, variants, call, plan);
  });
}

}  // namespace foothill::opdev
