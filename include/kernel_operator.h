// Ascend C for 910B and 910_93, on the host. Kernels may reuse the C library's names, so this brings few.
#pragma once

#include "foothill/device/arithmetic.h"
#include "foothill/device/copy.h"
#include "foothill/device/gather.h"
#include "foothill/device/launch.h"
#include "foothill/device/library.h"
#include "foothill/device/matmul.h"
#include "foothill/device/reduce.h"
#include "foothill/device/scalar.h"
#include "foothill/device/sort.h"
#include "foothill/device/sync.h"
#include "foothill/device/unbuilt.h"

namespace tik2 = AscendC;
