// What is done to a plan's steps once they are all known. `bytes` gives the size of each temporary.
#pragma once

#include <span>
#include <vector>

#include "plan/executable.h"

namespace foothill {

// The first and last step that touch a temporary; `last` is -1 if none does.
struct Lifetime {
  int first = 0;
  int last = -1;
};

std::vector<Lifetime> lifetimes(std::span<const Launch> steps, size_t temporaries);

bool has_temporaries(const Launch& step);

// The rule for every pass that moves a store earlier: a step that faults finds the caller's memory as it was.
bool may_store_ahead_of(const Launch& step, const Operand& target);

// Drops the steps whose results are empty or never read. Those without results stay, as do collectives.
void drop_dead_steps(std::vector<Launch>& steps, size_t temporaries);

// Where a whole temporary is copied somewhere, has its producers write there instead.
void elide_copies(std::vector<Launch>& steps, std::span<const int64_t> bytes);

// Temporaries that are not alive together share memory.
Workspace lay_out_workspace(std::span<const Launch> steps, std::span<const int64_t> bytes);

}  // namespace foothill
