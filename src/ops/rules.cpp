#include "ops/rules.h"

#include <bit>

namespace foothill::ops {

namespace {

int index_of(Family family) { return std::countr_zero(static_cast<unsigned>(family)); }

}  // namespace

DTypeSet ChipDTypes::here() const { return sets_[index_of(chip().family)] & chip().dtypes; }

DTypeSet ChipDTypes::anywhere() const {
  DTypeSet taken;
  for (const Chip& known : all_chips()) taken = taken | (sets_[index_of(known.family)] & known.dtypes);
  return taken;
}

void refuse_as_chip(std::string_view message, Source source) {
  refuse("{}\n        This is a rule of {}; source: {}", message, chip().name, source.citation);
}

void refuse_unless_porting(std::string_view message, Source source) { refuse_as_chip(message, source); }

}  // namespace foothill::ops
