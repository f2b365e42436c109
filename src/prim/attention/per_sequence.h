// The decomposition of attention over sequences: each is gathered and attended to by itself.
#pragma once

#include "prim/attention/attention.h"

namespace foothill::prim {

void attention_per_sequence(const AttentionInputs& in, const Sequences& sequences,
                            const AttentionResults& results);

}  // namespace foothill::prim
