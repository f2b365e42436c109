// LSTM and GRU cells, and one layer of them run over a sequence in one direction.
//
// States are carried in the compute type.
#pragma once

#include <vector>

#include "ops/core/op.h"
#include "prim/recurrent/recurrence.h"

namespace foothill::ops {

using prim::blocks_of;
using prim::Cell;

// What a cell computes: [B, H] for one step, or [T, B, H] for all.
struct Activations {
  std::vector<Tensor> states;  // h, and an LSTM's c
  std::vector<Tensor> gates;   // as prim::Recurrence has them
};

struct CellGradients {
  std::vector<Tensor> of_input;   // for each block of `from_input`
  std::vector<Tensor> of_hidden;  // the same for `from_hidden`; empty if those are equal
  std::vector<Tensor> of_states;  // leaving out what comes through `from_hidden`
};

// Both projections are [B, blocks * H].
Activations lstm_step(const Tensor& from_input, const Tensor& from_hidden, const Tensor& c);
CellGradients lstm_step_back(std::span<const Tensor> gates, const Tensor& c_before, const Tensor& dh,
                             const Tensor& dc);

// The blocks of the last axis, as views.
std::vector<Tensor> split_blocks(const Tensor& x, int64_t count);

// As PyTorch keeps them: [blocks * H, F], [blocks * H, H], and two optional biases.
struct CellWeights {
  Tensor input;
  Tensor hidden;
  Tensor input_bias;
  Tensor hidden_bias;
};

struct RnnLayerGradients {
  Tensor x;
  CellWeights weights;
  std::vector<Tensor> initial;
};

// The caller has checked the shapes, and T is at least 1.
struct RnnLayer {
  Cell cell;
  Tensor x;  // [T, B, F]
  CellWeights weights;
  std::vector<Tensor> initial;
  Tensor live;  // optional bools that broadcast to [T, B, H]; elsewhere the states stay as they were
  bool reversed = false;

  Activations run(bool keep_gates) const;
  // The hidden states, with zeros where a sequence is not live.
  Tensor output(const Tensor& h) const { return live.present() ? where(live, h, 0) : h; }
  Tensor last(const Tensor& states) const { return states.select(0, time_of(x.size(0) - 1)); }
  // Any of the gradients of the output and of the last states may be absent.
  RnnLayerGradients run_back(const Activations& saved, const Tensor& dy, std::vector<Tensor> dlast) const;

  int64_t time_of(int64_t step) const { return reversed ? x.size(0) - 1 - step : step; }
};

}  // namespace foothill::ops
