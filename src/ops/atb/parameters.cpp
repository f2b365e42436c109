#include "ops/atb/parameters.h"

#include "plan/descriptor.h"

namespace foothill::ops::atb {

bool is_on_host(const Lengths& lengths) { return lengths.descriptor()->on_host || lengths.numel() == 0; }

Ints host_values(const Lengths& lengths, int row) {
  if (!lengths.present()) return Ints(lengths.name());
  require(is_on_host(lengths), "Tensor {} must be on the host, but is on the device.", lengths.name());
  const bool has_rows = lengths.rank() == 2 && lengths.size(0) == 2;
  require(lengths.rank() == 1 || has_rows,
          "Tensor {} has shape {}, but must hold a length for each sequence.", lengths.name(),
          lengths.shape());
  const int64_t count = lengths.size(-1);
  const auto* first =
      reinterpret_cast<const int32_t*>(lengths.descriptor()->view.base) + (has_rows ? row * count : 0);
  return {lengths.name(), {first, first + count}};
}

}  // namespace foothill::ops::atb
