// Reads environment variables as people type them.
#pragma once

#include <string>

#include "base/error.h"

namespace foothill {

// The variable in its clean form, or `fallback` if it is unset or blank.
std::string variable(const char* name, const std::string& fallback);

// The path without the spaces around it. Empty if it is unset, blank or switched off, as by 0.
std::string path_variable(const char* name);

int whole_number(const char* name, int fallback, int least, int most);

// Refuses a variable that is set.
[[noreturn]] void malformed(const char* name, std::string_view expected);

}  // namespace foothill
