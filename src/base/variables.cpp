#include "base/variables.h"

#include <charconv>
#include <cstdlib>
#include <sstream>

namespace foothill {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

}  // namespace

std::string variable(const char* name, const std::string& fallback) {
  const char* typed = std::getenv(name);
  std::istringstream words(typed == nullptr ? "" : typed);
  std::string value;
  for (std::string word; words >> word; value += folded(word)) {
    if (!value.empty() && is_digit(value.back()) && is_digit(word.front())) value += ' ';  // 1 2 is not 12
  }
  return value.empty() ? fallback : value;
}

std::string path_variable(const char* name) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const std::string word = variable(name, "0");
  if (word == "0" || word == "false" || word == "no" || word == "off") return {};
  if (word == "1" || word == "true" || word == "yes" || word == "on") malformed(name, "a path");
  std::string path = std::getenv(name);
  path.erase(path.find_last_not_of(kSpaces) + 1);
  return path.erase(0, path.find_first_not_of(kSpaces));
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
