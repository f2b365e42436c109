// Where the toolkit that holds this library is.
#pragma once

#include <string>
#include <string_view>

namespace foothill {

// The path of a file in it, such as "lib64/libfoothill_ucc.so".
std::string toolkit_path(std::string_view name);

}  // namespace foothill
