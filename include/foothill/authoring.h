// The whole operator-authoring interface, which each of the vendor's header names leads to. C++17.
#pragma once

// Authors' files may include this inside extern "C".
extern "C++" {

// They also rely on getting these from it.
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <tuple>

#include "foothill/l0op.h"
#include "foothill/library_tiling.h"
#include "foothill/macros.h"
#include "foothill/op_def.h"

namespace ops {
using foothill::authoring::DependScope;
using foothill::authoring::DYNAMIC;
using foothill::authoring::OpAICoreConfig;
using foothill::authoring::OpDef;
using foothill::authoring::Option;
using foothill::authoring::OPTIONAL;
using foothill::authoring::REQUIRED;
}  // namespace ops
}

#define ACLNN_API ACL_FUNC_VISIBILITY
