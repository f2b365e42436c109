// The bounded string functions that the vendor's libraries bring to their clients.
#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

extern "C" {

// Writes at most `count` characters and a NUL. The result is their number, or -1 if the text was cut.
int vsnprintf_s(char* to, size_t room, size_t count, const char* format, va_list arguments) {
  if (to == nullptr || room == 0 || format == nullptr) return -1;
  const size_t most = std::min(room - 1, count);
  const int length = std::vsnprintf(to, most + 1, format, arguments);
  return length >= 0 && static_cast<size_t>(length) <= most ? length : -1;
}

int snprintf_s(char* to, size_t room, size_t count, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf_s(to, room, count, format, arguments);
  va_end(arguments);
  return length;
}

int strcpy_s(char* to, size_t room, const char* from) {
  if (to == nullptr || room == 0) return EINVAL;
  const size_t length = from == nullptr ? room : strnlen(from, room);
  if (length < room) {
    std::memmove(to, from, length + 1);
    return 0;
  }
  *to = '\0';
  return from == nullptr ? EINVAL : ERANGE;
}
}
