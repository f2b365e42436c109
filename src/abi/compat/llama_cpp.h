// Where llama.cpp's CANN backend relies on more than the interface promises.
#pragma once

#include <string_view>

namespace foothill::abi::llama_cpp {

// It converts its weights on the null stream and never waits, as a card is done long before
// (llama.cpp:ggml/src/ggml-cann/ggml-cann.cpp, weight_format_to_nz). So that launch waits for its own end.
// This is no synchronization: the checker still sees the missing wait, and a fault stays for a real one.
inline bool expects_completion(std::string_view operator_name, const void* stream) {
  return stream == nullptr && operator_name == "aclnnTransMatmulWeight";
}

}  // namespace foothill::abi::llama_cpp
