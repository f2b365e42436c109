#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

using Relation = Tensor (*)(const Term&, const Term&);

// With PyTorch's promotion.
Tensor compare(Relation relation, const Tensor& a, const Term& b);

Tensor is_finite(const Tensor& x);

}  // namespace foothill::ops
