// The CPU's side of users' kernels.
#pragma once

#include "device/tile_math.h"

namespace foothill::cpu {

const TileMath& tile_math();

// As TileMath::libdevice.
TileMath::BlockFunction libdevice_function(std::string_view name);

}  // namespace foothill::cpu
