#include "ops/core/registry.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>

#include "base/host/files.h"
#include "base/log.h"
#include "plan/descriptor.h"
#include "plan/executable.h"
#include "plan/plan.h"

namespace foothill::ops {
namespace {

struct Registered {
  TypeInference shapes;
  TypeInference dtypes;
  Lowering lowering;
};

std::mutex registry_mutex;

// Never destroyed, and made on first use: authors register from static initializers.
auto& entry(std::string_view name) {
  static auto& registered = *new std::map<std::string, Registered, std::less<>>;
  const auto found = registered.find(name);
  return found != registered.end() ? *found : *registered.emplace(name, Registered{}).first;
}

const Operator* built_in(std::string_view name) {
  const std::span<const Operator> all = named_operators();
  const auto found = std::ranges::lower_bound(all, name, {}, &Operator::name);
  return found != all.end() && found->name == name ? &*found : nullptr;
}

bool is_built_against_foothill(const std::string& library) {
  return contents_of(library).find("_ZN8foothill") != std::string::npos;
}

// A library built against Foothill may override any built-in, so failing to load it is an error. One built
// for the vendor's stack, as mindiesd ships, registers nothing here and usually lacks a dependency.
void load_library(const std::string& library) {
  if (access(library.c_str(), F_OK) != 0 || dlopen(library.c_str(), RTLD_NOW) != nullptr) return;
  const std::string cause = dlerror();
  const std::string message = text("ASCEND_CUSTOM_OPP_PATH names a library that cannot be loaded: {}", cause);
  if (is_built_against_foothill(library)) fail(Status::invalid_file, "{}", message);
  if (!cause.starts_with(library)) return log_line(LogLevel::info, "{}", message);
  std::fprintf(stderr, "foothill: %s\n", message.c_str());
}

// A client loads these when it looks for an aclnn symbol, but a by-name call may come first.
void load_custom_operators() {
  static std::atomic<bool> loaded = false;
  if (loaded) return;
  const std::vector<std::string> libraries = custom_libraries();
  for (const std::string& library : libraries) load_library(library);
  loaded = !libraries.empty();
}

Registered registered(std::string_view name) {
  load_custom_operators();
  const std::lock_guard lock(registry_mutex);
  return entry(name).second;
}

// Infers a built-in's output shapes by running its body on a throwaway plan. The outputs only record the
// shape and dtype assigned to them.
void infer_by_lowering(const Operator& op, const NamedCall& call, std::span<TensorType> types) {
  Executable discarded;
  Plan plan(discarded);
  std::deque<Descriptor> stand_ins;
  std::vector<Descriptor*> inputs;
  for (const Descriptor* given : call.inputs) {
    Descriptor* input = inputs.emplace_back(given == nullptr ? nullptr : &stand_ins.emplace_back(*given));
    if (input == nullptr || input->on_host || !input->defect.empty()) continue;
    input->value = std::make_shared<Tensor>(plan.empty(given->view.shape, given->view.dtype));
  }
  std::vector<Descriptor*> outputs;
  for (const Descriptor* given : call.outputs) {
    outputs.push_back(given == nullptr ? nullptr : &stand_ins.emplace_back(Descriptor{.infer_only = true}));
  }
  lower_built_in(op, {inputs, outputs, call.attributes, nullptr}, plan);
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == nullptr) continue;
    // Where the shape depends on values in device memory, one that the caller gave stands.
    const Descriptor& known = outputs[index]->view.present() ? *outputs[index] : *call.outputs[index];
    require(known.defect.empty(), "Output {} must be given its shape by the caller.", index);
    types[index] = {known.view.shape, known.view.dtype};
  }
}

std::vector<std::string> parameter_names(std::string_view name, Parameter::Role role) {
  std::vector<std::string> names;
  const Operator* op = built_in(name);
  for (const Parameter& parameter : op != nullptr ? op->parameters : std::span<const Parameter>()) {
    if (parameter.role == role) names.emplace_back(parameter.name);
  }
  return names;
}

}  // namespace

void register_shape_inference(std::string_view name, TypeInference inference) {
  const std::lock_guard lock(registry_mutex);
  entry(name).second.shapes = std::move(inference);
}

void register_dtype_inference(std::string_view name, TypeInference inference) {
  const std::lock_guard lock(registry_mutex);
  entry(name).second.dtypes = std::move(inference);
}

void register_lowering(std::string_view name, Lowering lowering) {
  const std::lock_guard lock(registry_mutex);
  entry(name).second.lowering = std::move(lowering);
}

std::vector<std::string> custom_libraries() {
  const char* folders = std::getenv("ASCEND_CUSTOM_OPP_PATH");
  if (folders == nullptr) return {};
  std::vector<std::string> libraries;
  std::istringstream list(folders);
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) libraries.push_back(folder + "/op_api/lib/libcust_opapi.so");
  }
  return libraries;
}

std::string_view intern(std::string_view name) {
  const std::lock_guard lock(registry_mutex);
  return entry(name).first;
}

std::vector<std::string> attribute_names(std::string_view name) {
  return parameter_names(name, Parameter::Role::attribute);
}

std::vector<TensorType> infer(std::string_view name, const NamedCall& call) {
  const Registered own = registered(name);
  std::vector<TensorType> types;
  for (const Descriptor* output : call.outputs) {
    types.push_back({.dtype = output ? output->view.dtype : DType::undefined});
  }
  try {
    const Operator* op = built_in(name);
    require(own.shapes || op != nullptr, "None is registered: see IMPL_OP_INFERSHAPE.");
    own.shapes ? own.shapes(call, types) : infer_by_lowering(*op, call, types);
    if (own.dtypes) own.dtypes(call, types);
  } catch (const Error& error) {
    if (error.status() == Status::not_built) throw;
    fail(Status::shape_inference_failed, "Shape inference of {} failed. {}", name, error.what());
  }
  return types;
}

void check_outputs(std::string_view name, const NamedCall& call) {
  const std::vector<TensorType> types = infer(name, call);
  for (size_t index = 0; index < types.size(); ++index) {
    if (call.outputs[index] == nullptr) continue;
    const View& given = call.outputs[index]->view;
    if (given.shape == types[index].shape && given.dtype == types[index].dtype) continue;
    const std::vector<std::string> names = parameter_names(name, Parameter::Role::output);
    refuse("Output {} of {} has shape {} and dtype {}, but must have shape {} and dtype {}.",
           index < names.size() ? names[index] : std::to_string(index), name, given.shape, given.dtype,
           types[index].shape, types[index].dtype);
  }
}

void check_outputs_as_registered(std::string_view name, const NamedCall& call) {
  if (registered(name).shapes) check_outputs(name, call);
}

void lower(std::string_view name, const NamedCall& call, Plan& plan) {
  for (const Descriptor* output : call.outputs) {
    require(output == nullptr || !output->on_host, "An output of {} is not in device memory.", name);
  }
  if (const Lowering lowering = registered(name).lowering) return lowering(call, plan);
  const Operator* op = built_in(name);
  if (op == nullptr) not_built("The by-name operator {}", name);
  lower_built_in(*op, call, plan);
}

}  // namespace foothill::ops
