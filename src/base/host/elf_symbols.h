// Reads the symbols of a library that cannot be loaded, or of a card's binary.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace foothill {

// The global ones that it defines. Empty if the bytes are not a 64-bit ELF file, or are damaged.
std::set<std::string, std::less<>> exported_functions(std::string_view file);

}  // namespace foothill
