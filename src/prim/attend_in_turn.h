// The decomposition of attention over sequences: each is gathered and attended to by itself.
#pragma once

#include "prim/attend.h"

namespace foothill::prim {

void attend_in_turn(const AttentionInputs& in, const Sequences& sequences, const AttentionResults& results);

}  // namespace foothill::prim
