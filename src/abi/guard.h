// The edge of the C interface: exceptions become a status and the text of aclGetRecentErrMsg.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace foothill {
struct Call;
}

namespace foothill::abi {

// Runs `body` for the entry point named `call`, and returns 0 or the status of its failure.
int32_t guard(std::string_view call, FunctionRef<void()> body) noexcept;

// The same for planning an operator, which observers hear of. `body` gets null if there are none.
int32_t guard_operator(std::string_view name, FunctionRef<void(const std::shared_ptr<Call>&)> body) noexcept;

// The same for an entry point that returns a value, which is `on_failure` after a failure.
template <class T, class Body>
T guard_or(T on_failure, std::string_view call, const Body& body) noexcept {
  guard(call, [&] { on_failure = body(); });
  return on_failure;
}

// Adds a failure that was not thrown to the text of the last one.
void add_error_text(std::string_view call, int32_t status, std::string_view message) noexcept;

// The status of this thread's last failure.
int32_t& last_failure() noexcept;

// The text of this thread's last failure, which reading clears; null if there is none. It stays valid until
// the thread's next call of this function.
const char* take_error_text() noexcept;
// The same text, left in place; empty if there is none.
std::string_view pending_error_text() noexcept;

}  // namespace foothill::abi
