// HCCL has statuses of its own, which are coarser than the runtime's.
#pragma once

#include "base/error.h"
#include "hccl/hccl.h"

namespace foothill::abi {

inline HcclResult hccl_result(int32_t code) {
  switch (static_cast<Status>(code)) {
    case Status::ok: return HCCL_SUCCESS;
    case Status::null_parameter: return HCCL_E_PTR;
    case Status::out_of_memory: return HCCL_E_MEMORY;
    case Status::internal: return HCCL_E_INTERNAL;
    case Status::not_built: return HCCL_E_NOT_SUPPORT;
    case Status::rank_lost: return HCCL_E_REMOTE;
    case Status::rank_late:
    case Status::wait_timed_out: return HCCL_E_TIMEOUT;
    case Status::no_context: return HCCL_E_RUNTIME;
    default: return HCCL_E_PARA;
  }
}

template <class T>
T* non_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(Status::null_parameter, "{} is null.", name);
  return pointer;
}

}  // namespace foothill::abi
