// One LSTM or GRU layer by name. Weights are [F, blocks * H] here, and j is the gate that PyTorch calls g.
#include "ops/recurrent/rnn_layer.h"
#include "ops/shape/copy.h"
#include "prim/iota.h"

namespace foothill::ops {
namespace {

// These attributes are built for the one value that torch_npu gives them.
void built_only(const Text& attribute, std::string_view value) {
  if (attribute.or_else(value) != value) not_built("The {} {:?}", attribute.name(), *attribute);
}

void built_only(const Flag& attribute, bool value) {
  if (attribute.or_else(value) != value) not_built("A recurrent layer with {} {}", attribute.name(), !value);
}

// torch_npu also writes "no depth" as 0, and "keep all" as -1.
void built_only_plain(const Int& cell_depth, const Real& keep_prob, const Real& cell_clip,
                      const Int& num_proj, const Flag& time_major) {
  if (cell_depth.or_else(1) > 1) not_built("The cell_depth {}", *cell_depth);
  if (keep_prob.or_else(1) != 1 && keep_prob >= 0) not_built("The keep_prob {}", *keep_prob);
  if (cell_clip.or_else(-1) > 0) not_built("The cell_clip {}", *cell_clip);
  if (num_proj.or_else(0) != 0) not_built("The num_proj {}", *num_proj);
  built_only(time_major, true);
}

void built_only_lstm(const Text& cell_type, const Flag& use_peephole, const Real& forget_bias,
                     const Text& gate_order) {
  built_only(cell_type, "LSTM");
  built_only(use_peephole, false);
  if (forget_bias.or_else(0) != 0) not_built("The forget_bias {}", *forget_bias);
  if (*gate_order != "ifco") built_only(gate_order, "ifjo");
}

bool is_reversed(const Text& direction) {
  if (direction.or_else("") == "REDIRECTIONAL") return true;
  built_only(direction, "UNIDIRECTIONAL");
  return false;
}

// Clients differ on leading unit axes.
Tensor shaped(const In& tensor, const Dims& shape) {
  tensor.expect(kFloats);
  tensor.expect_numel(shape.product());
  return tensor.as(shape);
}

Tensor sequence_of(const In& x) {
  x.expect(kFloats);
  x.expect_rank(2, 3);
  const Tensor steps = x.rank() == 2 ? x.unsqueeze(0) : Tensor(x);
  require(steps.size(0) > 0, "Tensor x has shape {}, which holds no step.", x.shape());
  return steps;
}

// A mask of [T, B, H], or the length of each sequence. torch_npu passes one float for neither.
Tensor live_steps(const In& seq_length, const Tensor& x, int64_t hidden) {
  if (!seq_length.present()) return {};
  if (is_integer(seq_length.dtype())) {
    seq_length.expect_numel(x.size(1));
    return less(prim::positions_along(x, 0), seq_length.as({1, x.size(1), 1}));
  }
  if (seq_length.rank() <= 1 && seq_length.numel() == 1) return {};
  seq_length.expect_shape(x.shape().with(2, hidden));
  return not_equal(seq_length, 0);
}

class Layer {
 public:
  Layer(Cell cell, const In& x, const In& weight_input, const In& weight_hidden)
      : sweep_{cell, sequence_of(x)} {
    weight_hidden.expect_rank(2);
    hidden_ = weight_hidden.size(0);
    sweep_.weights = {matrix(weight_input, sweep_.x.size(2)), matrix(weight_hidden, hidden_)};
  }

  // An LSTM whose two matrices lie one above the other.
  Layer(const In& x, const In& w) : sweep_{Cell::lstm, sequence_of(x)} {
    w.expect_rank(2);
    hidden_ = w.size(1) / 4;
    const int64_t features = sweep_.x.size(2);
    const Tensor both = matrix(w, features + hidden_);
    sweep_.weights = {both.narrow(1, 0, features), both.narrow(1, features, hidden_)};
  }

  Tensor bias(const In& given) const { return shaped(given, {blocks_of(sweep_.cell) * hidden_}); }
  Tensor state(const In& given) const { return shaped(given, {sweep_.x.size(1), hidden_}); }
  Tensor steps(const In& given) const { return shaped(given, sweep_.x.shape().with(2, hidden_)); }

  RnnLayer sweep(std::initializer_list<In> initial, const In& seq_length, const Text& direction,
                 const Tensor& input_bias = {}, const Tensor& hidden_bias = {}) const {
    RnnLayer result = sweep_;
    for (const In& given : initial) {
      result.initial.push_back(given.present()
                                   ? state(given)
                                   : result.x.plan().full({result.x.size(1), hidden_}, 0, result.x.dtype()));
    }
    result.weights.input_bias = input_bias;
    result.weights.hidden_bias = hidden_bias;
    result.live = live_steps(seq_length, result.x, hidden_);
    result.reversed = is_reversed(direction);
    return result;
  }

  // `gates` are in the order of Activations.
  Activations saved(std::initializer_list<In> states, std::initializer_list<In> gates) const {
    Activations all;
    for (const In& given : states) all.states.push_back(steps(given));
    for (const In& given : gates) all.gates.push_back(steps(given));
    return all;
  }

 private:
  Tensor matrix(const In& given, int64_t rows) const {
    given.expect(kFloats);
    given.expect_shape({rows, blocks_of(sweep_.cell) * hidden_});
    return given.transpose(0, 1);
  }

  RnnLayer sweep_;
  int64_t hidden_ = 0;
};

void assign_all(const std::vector<Out>& outs, std::span<const Tensor> values) {
  const Tensor* value = values.data();
  for (const Out& out : outs) assign_dense(out, *value++);
}

void run(const RnnLayer& sweep, const Out& y, const std::vector<Out>& states, const std::vector<Out>& gates) {
  const Activations all = sweep.run(!gates.empty());
  y = sweep.output(all.states[0]);
  assign_all(states, all.states);
  assign_all(gates, all.gates);
}

// torch_npu passes one zero for each input that it has no use for.
void built_without(std::initializer_list<In> inputs) {
  for (const In& input : inputs) {
    if (input.present() && input.numel() > 1) not_built("A recurrent layer with the input {}", input.name());
  }
}

}  // namespace

NAMED_OP(DynamicRNN, In x, In w, In b, Opt<In> seq_length, Opt<In> init_h, Opt<In> init_c, Out y,
         Out output_h, Out output_c, Out i, Out j, Out f, Out o, Out tanhc, Attr<Text> gate_order,
         Opt<Attr<Text>> direction, Opt<Attr<Int>> cell_depth, Opt<Attr<Real>> keep_prob,
         Opt<Attr<Real>> cell_clip, Opt<Attr<Int>> num_proj, Opt<Attr<Flag>> time_major,
         Opt<Attr<Text>> cell_type, Opt<Attr<Flag>> use_peephole, Opt<Attr<Text>> activation,
         Opt<Attr<Real>> forget_bias, Opt<Attr<Flag>> is_training) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only_lstm(cell_type, use_peephole, forget_bias, gate_order);
  built_only(activation, "tanh");
  const Layer layer(x, w);
  const RnnLayer sweep = layer.sweep({init_h, init_c}, seq_length, direction, layer.bias(b));
  run(sweep, y, {output_h, output_c},
      is_training.or_else(true) ? std::vector{i, f, j, o, tanhc} : std::vector<Out>());
}

NAMED_OP(DynamicRNNV2, In x, In weight_input, In weight_hidden, Opt<In> b, Opt<In> seq_length, Opt<In> init_h,
         Opt<In> init_c, Out y, Out output_h, Out output_c, Out i, Out j, Out f, Out o, Out tanhc,
         Attr<Text> gate_order, Opt<Attr<Text>> direction, Opt<Attr<Int>> cell_depth,
         Opt<Attr<Real>> keep_prob, Opt<Attr<Real>> cell_clip, Opt<Attr<Int>> num_proj,
         Opt<Attr<Flag>> time_major, Opt<Attr<Text>> cell_type, Opt<Attr<Flag>> use_peephole,
         Opt<Attr<Text>> activation, Opt<Attr<Real>> forget_bias) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only_lstm(cell_type, use_peephole, forget_bias, gate_order);
  built_only(activation, "tanh");
  const Layer layer(Cell::lstm, x, weight_input, weight_hidden);
  run(layer.sweep({init_h, init_c}, seq_length, direction, layer.bias(b)), y, {output_h, output_c},
      {i, f, j, o, tanhc});
}

NAMED_OP(DynamicRNNGrad, In x, In w, In b, In y, In init_h, In init_c, In h, In c, In dy, In dh, In dc, In i,
         In j, In f, In o, In tanhct, Opt<In> seq_length, Opt<In> mask, Opt<In> wci, Opt<In> wcf, Opt<In> wco,
         Out dw, Out db, Out dx, Out dh_prev, Out dc_prev, Attr<Text> gate_order, Opt<Attr<Text>> direction,
         Opt<Attr<Int>> cell_depth, Opt<Attr<Real>> keep_prob, Opt<Attr<Real>> cell_clip,
         Opt<Attr<Int>> num_proj, Opt<Attr<Flag>> time_major, Opt<Attr<Text>> cell_type,
         Opt<Attr<Flag>> use_peephole, Opt<Attr<Real>> forget_bias) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only_lstm(cell_type, use_peephole, forget_bias, gate_order);
  built_without({mask, wci, wcf, wco});
  const Layer layer(x, w);
  y.expect_shape(h.shape());
  const RnnLayerGradients gradients = layer.sweep({init_h, init_c}, seq_length, direction, layer.bias(b))
                                          .run_back(layer.saved({h, c}, {i, f, j, o, tanhct}),
                                                    layer.steps(dy), {layer.state(dh), layer.state(dc)});
  const Tensor both = x.plan().empty(w.shape(), dw.dtype());
  const int64_t features = x.size(-1);
  x.plan().write(both.narrow(0, 0, features), gradients.weights.input.transpose(0, 1));
  x.plan().write(both.narrow(0, features, w.size(0) - features), gradients.weights.hidden.transpose(0, 1));
  dw = both;
  assign_all({db, dx, dh_prev, dc_prev}, std::array{gradients.weights.input_bias, gradients.x,
                                                    gradients.initial[0], gradients.initial[1]});
}

NAMED_OP(DynamicRNNV2Grad, In x, In w_x, In w_h, In y, In init_h, In init_c, In h, In c, In dy, In dh, In dc,
         In i, In j, In f, In o, In tanhct, Opt<In> seq_length, Opt<In> wci, Opt<In> wcf, Opt<In> wco,
         Opt<In> mask, Out dw_x, Out dw_h, Out db, Out dx, Out dh_prev, Out dc_prev, Attr<Text> gate_order,
         Opt<Attr<Text>> direction, Opt<Attr<Int>> cell_depth, Opt<Attr<Real>> keep_prob,
         Opt<Attr<Real>> cell_clip, Opt<Attr<Int>> num_proj, Opt<Attr<Flag>> time_major,
         Opt<Attr<Text>> cell_type, Opt<Attr<Flag>> use_peephole, Opt<Attr<Text>> activation,
         Opt<Attr<Text>> recurrent_activation, Opt<Attr<Flag>> stateful, Opt<Attr<Text>> merge_mode) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only_lstm(cell_type, use_peephole, Real({"forget_bias"}), gate_order);
  built_only(activation, "tanh");
  built_only(recurrent_activation, "sigmoid");
  built_only(stateful, false);
  built_only(merge_mode, "concat");
  built_without({mask, wci, wcf, wco});
  const Layer layer(Cell::lstm, x, w_x, w_h);
  y.expect_numel(h.numel());
  const RnnLayerGradients gradients = layer.sweep({init_h, init_c}, seq_length, direction)
                                          .run_back(layer.saved({h, c}, {i, f, j, o, tanhct}),
                                                    layer.steps(dy), {layer.state(dh), layer.state(dc)});
  dw_x = gradients.weights.input.transpose(0, 1);
  dw_h = gradients.weights.hidden.transpose(0, 1);
  assign_all({db, dx, dh_prev, dc_prev}, std::array{gradients.weights.input_bias, gradients.x,
                                                    gradients.initial[0], gradients.initial[1]});
}

NAMED_OP(DynamicGRUV2, In x, In weight_input, In weight_hidden, Opt<In> bias_input, Opt<In> bias_hidden,
         Opt<In> seq_length, Opt<In> init_h, Out y, Out output_h, Out update, Out reset, Out candidate,
         Out hidden_new, Attr<Text> gate_order, Opt<Attr<Text>> direction, Opt<Attr<Int>> cell_depth,
         Opt<Attr<Real>> keep_prob, Opt<Attr<Real>> cell_clip, Opt<Attr<Int>> num_proj,
         Opt<Attr<Flag>> time_major, Opt<Attr<Text>> activation, Opt<Attr<Flag>> reset_after,
         Opt<Attr<Flag>> is_training) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only(gate_order, "rzh");
  built_only(reset_after, true);
  built_only(activation, "tanh");
  const Layer layer(Cell::gru, x, weight_input, weight_hidden);
  const RnnLayer sweep =
      layer.sweep({init_h}, seq_length, direction, layer.bias(bias_input), layer.bias(bias_hidden));
  run(sweep, y, {output_h},
      is_training.or_else(true) ? std::vector{reset, update, candidate, hidden_new} : std::vector<Out>());
}

// torch_npu gives the bias_type "no_bias", and still expects both biases' gradients.
NAMED_OP(DynamicGRUV2Grad, In x, In weight_input, In weight_hidden, In y, In init_h, In h, In dy, In dh,
         In update, In reset, In candidate, In hidden_new, Opt<In> seq_length, Opt<In> mask, Out dw_input,
         Out dw_hidden, Out db_input, Out db_hidden, Out dx, Out dh_prev, Attr<Text> gate_order,
         Opt<Attr<Text>> direction, Opt<Attr<Int>> cell_depth, Opt<Attr<Real>> keep_prob,
         Opt<Attr<Real>> cell_clip, Opt<Attr<Int>> num_proj, Opt<Attr<Flag>> time_major,
         Opt<Attr<Text>> bias_type, Opt<Attr<Flag>> reset_after) {
  built_only_plain(cell_depth, keep_prob, cell_clip, num_proj, time_major);
  built_only(gate_order, "rzh");
  built_only(reset_after, true);
  built_only(bias_type, "no_bias");
  built_without({mask});
  const Layer layer(Cell::gru, x, weight_input, weight_hidden);
  y.expect_shape(h.shape());
  const RnnLayerGradients gradients = layer.sweep({init_h}, seq_length, direction)
                                          .run_back(layer.saved({h}, {reset, update, candidate, hidden_new}),
                                                    layer.steps(dy), {layer.state(dh)});
  const CellWeights& weights = gradients.weights;
  dw_input = weights.input.transpose(0, 1);
  dw_hidden = weights.hidden.transpose(0, 1);
  assign_all({db_input, db_hidden, dx, dh_prev},
             std::array{weights.input_bias, weights.hidden_bias, gradients.x, gradients.initial[0]});
}

}  // namespace foothill::ops
