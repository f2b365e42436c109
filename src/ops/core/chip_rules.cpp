#include "ops/core/chip_rules.h"

#include <algorithm>
#include <bit>

#include "device/observer.h"

namespace foothill::ops {

namespace {

int index_of(Family family) { return std::countr_zero(static_cast<unsigned>(family)); }

[[noreturn]] void refuse_citing(std::string_view message, Source source) {
  refuse("{}\n        This is a rule of {}; source: {}", message, chip().name, source.citation);
}

}  // namespace

DTypeSet ChipDTypes::here() const { return sets_[index_of(chip().family)] & chip().dtypes; }

DTypeSet ChipDTypes::anywhere() const {
  DTypeSet taken;
  for (const Chip& known : all_chips()) taken = taken | (sets_[index_of(known.family)] & known.dtypes);
  return taken;
}

void refuse_as_chip(std::string_view message, Source source) {
  for (Observer* observer : observers())
    observer->waives_refusal(message, source.citation);  // only to be noted
  refuse_citing(message, source);
}

void refuse_unless_porting(std::string_view message, Source source) {
  const auto waives_refusal = [&](Observer* observer) {
    return observer->waives_refusal(message, source.citation);
  };
  if (std::ranges::none_of(observers(), waives_refusal)) refuse_citing(message, source);
}

}  // namespace foothill::ops
