// The gradient of a depthwise convolution's weights, whose matrix products would have a single row.
#pragma once

#include "cpu/conv/convolution.h"

namespace foothill::cpu {

// False if the data is not finite. The weights must then be written anew.
bool try_depthwise_weights(const ConvolutionJob& job);

}  // namespace foothill::cpu
