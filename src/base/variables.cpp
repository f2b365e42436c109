#include "base/variables.h"

#include <charconv>
#include <cstdlib>

namespace foothill {

std::string variable(const char* name, const std::string& fallback) {
  const char* typed = std::getenv(name);
  const std::string value = typed == nullptr ? "" : folded(typed);
  return value.empty() ? fallback : value;
}

void malformed(const char* name, std::string_view expected) {
  fail(Status::invalid_argument, "{} is '{}', but must be {}.", name, std::getenv(name), expected);
}

int whole_number(const char* name, int fallback, int least, int most) {
  const std::string typed = variable(name, std::to_string(fallback));
  int value = 0;
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error != std::errc() || *end != '\0' || value < least || value > most) {
    malformed(name, text("a whole number from {} to {}", least, most));
  }
  return value;
}

}  // namespace foothill
