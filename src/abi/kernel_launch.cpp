// What <<<>>> and ACLRT_LAUNCH_KERNEL call.
#include "abi/guard.h"
#include "abi/streams.h"
#include "kernel/ascendc/function.h"
#include "kernel/launch.h"

namespace foothill::ascendc::inline v1 {

int launch(const Kernel& kernel, uint32_t blocks, void* stream, const std::byte* arguments) noexcept {
  return abi::guard("A kernel's launch", [&] {
    kernel::launch(direct_function(kernel), blocks, {arguments, kernel.argument_bytes},
                   *abi::stream_of(stream));
  });
}

}  // namespace foothill::ascendc::inline v1
