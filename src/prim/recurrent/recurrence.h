// The steps of an LSTM or GRU layer, once its inputs have been projected. ops/recurrent has the
// decomposition.
#pragma once

#include <cstdint>
#include <string_view>

#include "prim/gemm/matmul.h"

namespace foothill::prim {

enum class Cell : uint8_t { lstm, gru };

// How many blocks of the hidden size a cell's weights have: i, f, g and o, or r, z and n.
constexpr int64_t blocks_of(Cell cell) { return cell == Cell::lstm ? 4 : 3; }

// The operands of both passes are f32, but for `live` and 16-bit weights. With G blocks, and h and an LSTM's
// c as the S states:
//   weights [G * H, H]
//   live [T, B, H], if it is given; elsewhere the states stay as they were
//   gates [G + 1, T, B, H]: each block's value, then tanh(c), or what the hidden state adds to n before r
struct RecurrenceParams {
  Cell cell;
  bool reversed;
  Precision precision;
};

// Also reads projections [T, B, G * H], an optional bias [G * H] and the initial states [S, B, H]. Writes the
// states [S, T, B, H], and perhaps the gates.
struct Recurrence : RecurrenceParams {
  static constexpr std::string_view kName = "recurrence";
  enum : uint8_t { kWeights, kLive, kProjections, kBias, kInitial, kStates, kGates };
};

// Also reads the gates, the last state before each step [T, B, H], and an optional gradient of each h. Writes
// the gradients of the input's projections and, for a GRU, of h's. Updates those of the last states [S, B, H]
// to those of the initial ones.
struct RecurrenceGrad : RecurrenceParams {
  static constexpr std::string_view kName = "recurrence_grad";
  enum : uint8_t { kWeights, kLive, kGates, kBefore, kDy, kOfInput, kOfHidden, kCarried };
};

}  // namespace foothill::prim
