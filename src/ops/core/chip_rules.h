// How an operator states what differs between chips.
#pragma once

#include <array>
#include <string_view>

#include "base/chip.h"
#include "base/error.h"

namespace foothill::ops {

// Where a chip's refusal is on record: a path in a client's repository, or a public report.
struct Source {
  std::string_view citation;
};

// A dtype list for each family of chips. A plain DTypeSet holds on all of them.
class ChipDTypes {
 public:
  constexpr ChipDTypes(DTypeSet everywhere) { sets_.fill(everywhere); }

  friend constexpr ChipDTypes on(Family families, DTypeSet dtypes);
  friend constexpr ChipDTypes operator|(ChipDTypes a, const ChipDTypes& b) {
    for (int family = 0; family < kFamilyCount; ++family) a.sets_[family] = a.sets_[family] | b.sets_[family];
    return a;
  }

  // The list of this process's chip, without the dtypes that the whole chip lacks.
  DTypeSet here() const;
  // What at least one chip takes.
  DTypeSet anywhere() const;

 private:
  std::array<DTypeSet, kFamilyCount> sets_;
};

constexpr ChipDTypes on(Family families, DTypeSet dtypes) {
  ChipDTypes result = DTypeSet();
  for (int family = 0; family < kFamilyCount; ++family) {
    if (((static_cast<unsigned>(families) >> family) & 1U) != 0) result.sets_[family] = dtypes;
  }
  return result;
}

// For evidence from some families only: the others take any dtype.
constexpr ChipDTypes only_on(Family families, DTypeSet dtypes) {
  return on(families, dtypes) |
         on(static_cast<Family>(static_cast<unsigned>(kEveryFamily) ^ static_cast<unsigned>(families)),
            kAllDTypes);
}

// For evidence against some dtypes, and not of the whole list.
constexpr ChipDTypes not_on(Family families, DTypeSet dtypes) {
  return only_on(families, kAllDTypes - dtypes);
}

[[noreturn]] void refuse_as_chip(std::string_view message, Source source);
// The same, except that `foothill port` notes the refusal and returns.
void refuse_unless_porting(std::string_view message, Source source);

// A rule of every chip that is never waived, so the code after it may rely on it.
template <class... Args>
void require_chip_rule(bool holds, Source source, fmt::format_string<Args...> pattern, Args&&... arguments) {
  if (!holds) refuse_as_chip(vtext(pattern.str, fmt::make_format_args(arguments...)), source);
}

// A limit of some chips. `foothill port` notes a breach and carries on, so the code after it must not rely on
// it.
template <class... Args>
void check_chip_limit(Family families, bool holds, Source source, fmt::format_string<Args...> pattern,
                      Args&&... arguments) {
  if (holds || !chip().in(families)) return;
  refuse_unless_porting(vtext(pattern.str, fmt::make_format_args(arguments...)), source);
}

}  // namespace foothill::ops
