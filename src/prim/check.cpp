#include "prim/check.h"

#include "plan/plan.h"

namespace foothill::prim {

void check(const Tensor& holds, std::string rule, CheckKind breach) {
  if (holds.numel() > 0) holds.plan().record(Check{std::move(rule), breach}, {.reads = {holds}});
}

}  // namespace foothill::prim
