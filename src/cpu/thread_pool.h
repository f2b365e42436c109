// The thread pool. The caller works too, so a job never waits for a thread to wake.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace foothill::cpu {

int thread_count();

// Whether this thread is running part of a job. A job started from inside another runs on one thread.
bool in_parallel();

// Runs body(0) .. body(count - 1), in any order and on any threads, and rethrows the first exception.
// Results are repeatable as long as `count`, and what each part does, ignore the thread count.
void parallel_parts(int64_t count, FunctionRef<void(int64_t part)> body);

// Splits [0, count) into ranges, given roughly how many bytes one item touches. The ranges depend on the
// thread count, so no sum may be carried along one.
void parallel_for(int64_t count, int64_t bytes_per_item, FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace foothill::cpu
