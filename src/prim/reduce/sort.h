// Ordering along an axis. It is stable, NaN is the largest value, and the two zeros are equal.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

enum class Order : uint8_t { ascending, descending };

// Operands: x [..., length]; the i64 positions [..., k] of the first k elements in that order.
struct Sort {
  static constexpr std::string_view kName = "sort";
  Order order;
};

// Operands: ascending rows [rows, length] and values [rows, count], of one compute type; i64 places, shaped
// as the values.
struct SearchSorted {
  static constexpr std::string_view kName = "search_sorted";
  bool after_equals;
};

// The positions of the first `k` elements along `axis`.
Tensor first_positions(const Tensor& x, int axis, int64_t k, Order order);

// These give the values, in x's dtype, and their positions.
std::pair<Tensor, Tensor> topk(const Tensor& x, int axis, int64_t k, Order order);
std::pair<Tensor, Tensor> sort(const Tensor& x, int axis, Order order);

// For each number below `count`, how many of `values` do not exceed it. Those lie from 0 to `count`.
Tensor count_up_to(const Tensor& values, int64_t count);

// Where each value would go in its row of `sorted`. One row serves values of any shape.
Tensor search_sorted(const Tensor& sorted, const Tensor& values, bool after_equals);

}  // namespace foothill::prim
