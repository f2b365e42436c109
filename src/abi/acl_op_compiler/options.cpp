// The options of the vendor's operator compiler. Clients set them and read them back.
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "abi/descriptors.h"
#include "abi/guard.h"
#include "acl/acl_op_compiler.h"
#include "ops/linalg/cube.h"

using namespace foothill;
using namespace foothill::abi;

namespace {

std::mutex options_mutex;
// Told anything else at start-up, torch_npu sends every operator down the by-name path.
auto& options = *new std::map<int, std::string>{{ACL_OP_JIT_COMPILE, "disable"}};

std::optional<std::string> value_of(int option) {
  const std::lock_guard lock(options_mutex);
  const auto found = options.find(option);
  return found == options.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

aclError aclSetCompileopt(aclCompileOpt option, const char* value) {
  return guard(__func__, [&] {
    if (value == nullptr) fail(Status::invalid_argument, "value is null.");
    const std::lock_guard lock(options_mutex);
    if (*value == '\0') return;
    options[code_of(option)] = value;
    if (code_of(option) != ACL_ALLOW_HF32) return;
    // A digit for convolutions, then one for products.
    ops::allow_hf32_by_name(ops::CubeWork::convolution, value[0] == '1');
    ops::allow_hf32_by_name(ops::CubeWork::matmul, value[1] == '1');
  });
}

size_t aclGetCompileoptSize(aclCompileOpt option) {
  return guard_or<size_t>(0, __func__, [&] {
    const std::optional<std::string> held = value_of(code_of(option));
    return held ? held->size() + 1 : 0;
  });
}

aclError aclGetCompileopt(aclCompileOpt option, char* value, size_t length) {
  return guard(__func__, [&] {
    const std::optional<std::string> held = value_of(code_of(option));
    if (!held) fail(Status::invalid_argument, "Option {} is not set.", code_of(option));
    if (value == nullptr || length <= held->size()) {
      fail(Status::invalid_argument, "value needs room for {} bytes.", held->size() + 1);
    }
    std::memcpy(value, held->c_str(), held->size() + 1);
  });
}

aclError aclopSetCompileFlag(aclOpCompileFlag flag) {
  return guard(__func__, [&] {
    if (code_of(flag) != ACL_OP_COMPILE_DEFAULT && code_of(flag) != ACL_OP_COMPILE_FUZZ)
      fail(Status::invalid_argument, "flag is {}, but must be 0 or 1.", code_of(flag));
  });
}
