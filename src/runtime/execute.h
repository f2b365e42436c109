// Carries out tasks on the back end.
#pragma once

#include "device/observer.h"

namespace foothill::runtime {

void execute(const Compute& compute);
void execute(const Transfer& transfer);
void execute(const Memset& memset);
void execute(const Task& task, StreamId stream);

// In place of running it. Observers and other ranks are not left waiting.
void skip(const Task& task, StreamId stream);

// What occupies a stream. Anything but computing may wait for the very thread that queued it.
enum class Activity : uint8_t {
  idle,
  computing,
  collective,
  other_process,
  host_kernel,
  host_function,
  external_wait
};

Activity activity_of(const Task& task);

// Whether it is elementwise work alone, which cannot fault, and nobody needs to see it run by itself.
bool may_join_neighbors(const Task& task);

// Whether running it takes about as long as handing it to another thread would, and it waits for nobody.
bool is_tiny(const Task& task);

// What a fault in it is blamed on.
std::string_view name_of(const Task& task);

}  // namespace foothill::runtime
