// Notes what a launch touches, for the checks. Its blocks must run one at a time.
#pragma once

#include <map>

#include "base/function_ref.h"
#include "base/range_map.h"
#include "kernel/global_memory.h"

namespace foothill::kernel {

class Recorder {
 public:
  using BlockNamer = FunctionRef<std::string(int64_t earlier, int64_t later)>;

  // With `blocks_synchronize`, as under a lock, several of them may write one place.
  explicit Recorder(bool blocks_synchronize) : blocks_synchronize_(blocks_synchronize) {}

  void read(const AccessSite& site, uintptr_t pointer, ByteRange run);
  // Before the bytes are written. `differs` says whether part of `run` is about to get other values.
  void write(const AccessSite& site, uintptr_t pointer, ByteRange run, int64_t block,
             FunctionRef<bool(ByteRange)> differs);
  // Whether the site has read this very tile before, so that its runs need no noting.
  bool has_read(const AccessSite& site, const View& tile);

  KernelFootprint finish(BlockNamer name_blocks) &&;

 private:
  // Runs are appended, and sorted and merged whenever their number has doubled.
  struct Runs {
    std::vector<ByteRange> all;
    size_t merged = 0;

    void add(ByteRange run);
    void merge();
  };
  struct Writer {
    const AccessSite* site;
    int64_t block;
  };
  struct Collision {
    Writer earlier;
    int64_t block;
    uintptr_t address;
  };
  using Key = std::pair<const AccessSite*, uintptr_t>;

  bool blocks_synchronize_;
  std::map<Key, Runs> lines_;
  std::map<Key, Collision> collisions_;
  std::map<std::pair<const AccessSite*, uintptr_t>, std::pair<Dims, Dims>> tiles_;  // by their first bytes
  RangeMap<Writer> written_;
};

}  // namespace foothill::kernel
