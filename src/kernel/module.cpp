#include "kernel/module.h"

#include "kernel/binary.h"
#include "kernel/triton/function.h"

namespace foothill::kernel {
namespace {

// It fails on its stream, since some clients ignore the status of a launch.
class CardFunction final : public Function {
 public:
  std::string_view name() const override { return "A card's kernel"; }
  void describe(KernelLaunch& /*launch*/) const override {}
  void run(const KernelLaunch& /*launch*/, KernelFootprint* /*footprint*/) const override {
    not_built("Running a device binary that was compiled for a card, and not by Foothill's bisheng,");
  }
};

}  // namespace

Module::Module(std::span<const std::byte> binary) {
  if (!Binary::is_ours(binary)) return;
  try {
    function_ = triton::load(Binary(binary));
  } catch (const nlohmann::json::exception& error) {
    refuse_runtime_call("The kernel's binary is damaged: {}", error.what());
  }
}

std::shared_ptr<const Function> Module::function(std::string_view name) const {
  if (!function_) return std::make_shared<CardFunction>();
  if (name != function_->name())
    refuse_runtime_call("The binary has no kernel named '{}', but only '{}'.", name, function_->name());
  return function_;
}

}  // namespace foothill::kernel
