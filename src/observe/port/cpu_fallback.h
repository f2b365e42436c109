// Recognizes the copies that PyTorch makes to run an operator on the CPU instead.
#pragma once

#include <optional>
#include <string>

namespace foothill::observe {

// Nothing unless this thread is inside at::native::cpu_fallback. Then the operator's name, such as
// aten::lgamma_out, or an empty one if the stack does not show it.
std::optional<std::string> operator_in_cpu_fallback();

}  // namespace foothill::observe
