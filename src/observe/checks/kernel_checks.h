// Judges a launch of a user's kernel by what it touched.
#pragma once

#include "observe/checks/races.h"
#include "observe/checks/uninitialized.h"

namespace foothill::observe {

struct SubmittedKernel {
  StreamId stream;
  std::shared_ptr<const Call> call;
  std::vector<KernelPointer> pointers;
  std::vector<ByteRange> storages;  // of the tensors among them, where Python can tell
  bool replayed = false;
  std::optional<KernelFootprint> footprint;
};

// The checks' state must be as it was when the kernel was submitted. Without a footprint, it is taken to have
// written all that it might.
void check_kernel(const SubmittedKernel& kernel, const AllocationTracker& tracker,
                  UninitializedTracker& uninitialized, Races& races);

void report_kernel_finding(const Call& launch, const KernelFinding& finding);
void report_kernel_fault(const Call& launch, const KernelFault& fault);

}  // namespace foothill::observe
