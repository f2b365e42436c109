#include "kernel/module.h"

#include "base/host/elf_symbols.h"
#include "kernel/binary.h"
#include "kernel/launch.h"
#include "kernel/lora.h"
#include "kernel/triton/function.h"

namespace foothill::kernel {
namespace {

// It fails on its stream, since some clients ignore the status of a launch.
class CardFunction final : public Function {
 public:
  explicit CardFunction(std::string_view name) : name_(name.empty() ? "A card's kernel" : interned(name)) {}

  std::string_view name() const override { return name_; }
  void describe(KernelLaunch& /*launch*/) const override {}
  void run(const KernelLaunch& /*launch*/, KernelFootprint* /*footprint*/) const override {
    not_built("Running a device binary that was compiled for a card, and not by Foothill's bisheng,");
  }

 private:
  std::string_view name_;
};

}  // namespace

Module::Module(std::span<const std::byte> binary) {
  if (!Binary::is_ours(binary)) {
    entries_ = exported_functions({reinterpret_cast<const char*>(binary.data()), binary.size()});
    return;
  }
  try {
    function_ = triton::load(Binary(binary));
  } catch (const nlohmann::json::exception& error) {
    refuse_runtime_call("The kernel's binary is damaged: {}", error.what());
  }
}

std::shared_ptr<const Function> Module::function(std::string_view name) const {
  if (!function_) {
    const auto built_in = lora_function(name);
    return built_in ? built_in : std::make_shared<CardFunction>(name);
  }
  if (name != function_->name())
    refuse_runtime_call("The binary has no kernel named '{}', but only '{}'.", name, function_->name());
  return function_;
}

std::string_view Module::name_of_entry(uint64_t entry) const {
  const std::string ending = text("_{}", entry);
  for (const std::string_view name : entries_) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return {};
}

}  // namespace foothill::kernel
