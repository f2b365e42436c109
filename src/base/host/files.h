// Reads the host's files.
#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace foothill {

// Empty if the file cannot be read.
inline std::string contents_of(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

}  // namespace foothill
