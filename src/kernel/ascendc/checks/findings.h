// What the checks of one launch have found.
#pragma once

#include <set>

#include "base/function_ref.h"
#include "foothill/device/runtime.h"
#include "kernel/global_memory.h"

namespace foothill::ascendc {

// A call in the author's source.
struct Line {
  Origin origin;
  std::string_view name;
  kernel::AccessSite load;
  kernel::AccessSite store;
};

class Findings {
 public:
  // Each pair of lines counts once, and only then is its message made.
  void add(KernelFinding::Kind kind, const Line& line, const Line* other, FunctionRef<std::string()> message,
           std::string_view advice) {
    const Origin earlier = other == nullptr ? nullptr : other->origin;
    if (!seen_.emplace(kind, line.origin, earlier).second) return;
    all.push_back({.kind = kind,
                   .origin = line.origin,
                   .earlier_origin = earlier,
                   .message = message(),
                   .advice = std::string(advice)});
  }

  std::vector<KernelFinding> all;

 private:
  std::set<std::tuple<KernelFinding::Kind, Origin, Origin>> seen_;
};

}  // namespace foothill::ascendc
