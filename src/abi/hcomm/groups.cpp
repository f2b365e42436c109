#include "abi/guard.h"
#include "abi/hccl_result.h"
#include "comm/group.h"

using namespace foothill;

HcclResult HcclGroupStart() {
  return abi::hccl_result(abi::guard(__func__, [] { comm::start_group(); }));
}

HcclResult HcclGroupEnd() {
  return abi::hccl_result(abi::guard(__func__, [] { comm::end_group(); }));
}
