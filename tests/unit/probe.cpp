#include "probe.h"

#include "abi/streams.h"
#include "cpu/kernel.h"
#include "device/backend.h"

namespace support {
namespace {

struct Probe {
  static constexpr std::string_view kName = "TestProbe";
  std::function<void()> body;
};

struct ProbeKernel : foothill::Kernel {
  foothill::cpu::Prepared prepare(const foothill::Launch& launch) const override {
    ++preparations;
    return Kernel::prepare(launch);
  }
  void run(const foothill::Launch& launch) const override { launch.as<Probe>().body(); }
};

const foothill::cpu::Registration<Probe, ProbeKernel> kProbe;

}  // namespace

void launch(aclrtStream stream, Size size, std::initializer_list<std::function<void()>> bodies) {
  foothill::Compute compute{.operator_name = "aclnnProbe"};
  for (const auto& body : bodies) {
    compute.launches.push_back(
        {.primitive = Probe::kName,
         .attributes = Probe{body},
         .operands = {{.view = foothill::View::dense(nullptr, {size}, foothill::DType::f32)}}});
    compute.launches.back().choice = foothill::backend().prepare(compute.launches.back());
  }
  foothill::abi::stream_of(stream)->submit({.work = std::move(compute)});
}

}  // namespace support
