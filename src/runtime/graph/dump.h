// A graph's steps as JSON, in the trace format that the vendor's dump has too.
#pragma once

#include <string>

#include "runtime/graph/graph.h"

namespace foothill::runtime {

std::string dump(const Graph& graph);

}  // namespace foothill::runtime
