#include "device/host_kernel.h"

#include <vector>

#include "base/float_mode.h"
#include "cpu/kernel.h"

namespace foothill::cpu {
namespace {

// The kernel may leave part of an output as it is, so only elements that change are saturated.
class Saturation {
 public:
  explicit Saturation(const View& output)
      : bits_(data<uint16_t>(output)), before_(bits_, bits_ + output.numel()) {}

  void apply() const {
    constexpr uint16_t kMagnitude = 0x7FFF;
    constexpr uint16_t kInfinity = 0x7C00;  // the largest number lies just below
    for (size_t i = 0; i < before_.size(); ++i) {
      if (bits_[i] != before_[i] && (bits_[i] & kMagnitude) == kInfinity) --bits_[i];
    }
  }

 private:
  uint16_t* bits_;
  std::vector<uint16_t> before_;
};

class HostKernelRunner final : public Kernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const override {
    return view.is_dense() && view.offset * bits_of(view.dtype) % 8 == 0;
  }

  ElementUse element_use(const Launch& /*launch*/) const override { return ElementUse::opaque; }

  void run(const Launch& launch) const override {
    const auto& kernel = launch.as<HostKernel>();
    std::vector<HostOperand> operands;
    std::vector<Saturation> outputs;
    for (const auto& [view, access, temporary] : launch.operands) {
      operands.push_back({&view, view.present() ? view.base + bytes_of(view.dtype, view.offset) : nullptr});
      if (kernel.saturates && access != Access::read && view.dtype == DType::f16) outputs.emplace_back(view);
    }
    kernel.function(kernel.state.get(), operands);
    reset_float_mode();
    for (const Saturation& output : outputs) output.apply();
  }
};

const Registration<HostKernel, HostKernelRunner> kHostKernel;

}  // namespace
}  // namespace foothill::cpu
