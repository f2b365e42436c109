// Marks and ranges by which a program annotates itself for the vendor's tools. As on a card where none of
// those is attached, they do nothing.
#include <cstdint>

// No header declares them and they read no argument, so one prototype serves all. A range's number is 0.
#define IGNORED(name) \
  extern "C" uint64_t name() { return 0; }

IGNORED(mstxMarkA)
IGNORED(mstxRangeStartA)
IGNORED(mstxRangeEnd)
IGNORED(mstxDomainDestroy)
IGNORED(mstxDomainMarkA)
IGNORED(mstxDomainRangeStartA)
IGNORED(mstxDomainRangeEnd)
IGNORED(mstxMemHeapRegister)
IGNORED(mstxMemHeapUnregister)
