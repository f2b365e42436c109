// A package in ASCEND_CUSTOM_OPP_PATH may define an aclnn name anew. If it was built for a card, its library
// cannot be loaded, and the client falls through to the built-in, which may mean something else.
#pragma once

#include <string_view>

namespace foothill::abi {

// In each, `name` is of static lifetime, and `caller` is a return address in the client.

// Refuses the call if a card would have given it to a package, unless the built-in has that package's
// meaning.
void refuse_if_overridden(std::string_view name, const void* caller);

// Whether a card would have given it to vllm-ascend's, from a caller with that package's prototype.
bool is_for_vllm_ascend(std::string_view name, const void* caller, bool has_own_prototype) noexcept;

}  // namespace foothill::abi
