#include "device/zero_fill.h"

#include <algorithm>
#include <cmath>

#include "device/map.h"

namespace foothill {
namespace {

bool keeps_zero_bits(const Instruction& line) {
  if (line.dtype == DType::f8e8m0) return false;  // it has no zero
  if (line.kind != Instruction::Kind::constant) {
    return line.kind == Instruction::Kind::convert || line.kind == Instruction::Kind::store;
  }
  const Scalar& value = line.constant;
  return value.is_zero() && !std::signbit(value.real()) && !std::signbit(value.imag());
}

}  // namespace

bool is_large_zero_fill(const Launch& launch) {
  if (launch.operands.size() != 1 || launch.primitive != Map::kName) return false;
  const View& view = launch[0];
  const size_t bytes = bytes_of(view.dtype, view.numel());
  return bytes >= kLargeZeroFill && bytes == view.extent().size() && !view.overlaps_itself() &&
         std::ranges::all_of(launch.as<Map>().program, keeps_zero_bits);
}

}  // namespace foothill
