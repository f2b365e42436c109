#include "prim/check.h"

#include <algorithm>

#include "cpu/kernel.h"

namespace foothill::cpu {
namespace {

class CheckKernel final : public MovingKernel {
  void run(const Launch& launch) const override {
    const std::span holds(data<const uint8_t>(launch[0]), launch[0].numel());
    const auto broken = std::ranges::find(holds, 0);
    if (broken == holds.end()) return;
    const std::string& rule = launch.as<prim::Check>().rule;
    if (launch[0].rank() == 0) fault("{}", rule);
    fault("{} Entry {} is the first to break that rule.", rule, broken - holds.begin());
  }
};

const Serves<prim::Check, CheckKernel> kCheck;

}  // namespace
}  // namespace foothill::cpu
