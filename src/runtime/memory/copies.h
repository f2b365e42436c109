// Copies and memsets, checked against the allocation map before anything is written.
#pragma once

#include "runtime/stream.h"

namespace foothill::runtime {

enum class Side : uint8_t { host, device };

struct Direction {
  Side from;
  Side to;
};

// Fails as a copy would.
void check_copy(const Transfer& transfer, Direction direction);

// As on a card, the blocking forms do not wait for any stream.
void copy_now(const Transfer& transfer, Direction direction);
void memset_now(const Memset& memset);

// Pageable host memory is not touched after this returns: a source is read at once, and a copy into a
// target is waited for.
void copy_on(Stream& stream, const Transfer& transfer, Direction direction);
void memset_on(Stream& stream, const Memset& memset);

}  // namespace foothill::runtime
