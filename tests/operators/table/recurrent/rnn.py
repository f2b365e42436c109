"""LSTM and GRU. Results and gradients are PyTorch's own; only the saved gates are worked out here."""

from dataclasses import dataclass

import torch
from torch.nn.utils import rnn

from harness.accuracy import NARROW_SUMS, SUMS
from harness.chips import current_chip
from harness.dtypes import BF16, F16, I32, I64, U8
from harness.entries import op, refused
from harness.library import NOT_BUILT

aten = torch.ops.aten
FEATURES, HIDDEN = 3, 5


@dataclass
class Stack:
    """The initial states tell the cell: an LSTM has two."""

    x: torch.Tensor  # [T, B, F]
    initial: list
    params: list
    lengths: list | None = None
    layers: int = 1
    bidirectional: bool = False

    @property
    def is_lstm(self):
        return len(self.initial) == 2

    @property
    def has_biases(self):
        return len(self.params) == 4 * len(self.initial[0])

    def live(self):
        steps, batch, _ = self.x.shape
        return (torch.arange(steps)[:, None] < torch.tensor(self.lengths or [steps] * batch))[..., None]

    def run(self, train=True):
        """The output and the last states, on either device."""
        function, hx = (torch.lstm, self.initial) if self.is_lstm else (torch.gru, self.initial[0])
        settings = hx, self.params, self.has_biases, self.layers, 0.0, train, self.bidirectional
        if self.lengths is None:
            return function(self.x, *settings, False)
        data, sizes, *_ = rnn.pack_padded_sequence(self.x, self.lengths)
        if not data.is_cpu:
            data = self.x.flatten(0, 1)  # the same, but torch_npu's packing has a wrong gradient
        y, *last = function(data, sizes.to(data.device), *settings)
        return rnn.pad_packed_sequence(rnn.PackedSequence(y, sizes))[0], *last

    def gradients(self, *given):
        """Of x, the initial states and the parameters."""
        x, *rest = inputs = [each.detach().requires_grad_() for each in (self.x, *self.initial, *self.params)]
        count = len(self.initial)
        results = Stack(x, rest[:count], rest[count:], self.lengths, self.layers, self.bidirectional).run()
        pairs = [pair for pair in zip(results, given, strict=True) if pair[1] is not None]
        dx, *rest = torch.autograd.grad([pair[0] for pair in pairs], inputs, [pair[1] for pair in pairs])
        return dx, *rest[:count], rest[count:]

    def step(self, x, states, w_ih, w_hh, b_ih=0, b_hh=0):
        a, b = x @ w_ih.T + b_ih, states[0] @ w_hh.T + b_hh
        if self.is_lstm:
            i, f, g, o = (a + b).chunk(4, 1)
            i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
            c = f * states[1] + i * g
            return [o * c.tanh(), c], {"i": i, "j": g, "f": f, "o": o, "t": c.tanh()}
        (ar, az, an), (br, bz, bn) = a.chunk(3, 1), b.chunk(3, 1)
        r, z = (ar + br).sigmoid(), (az + bz).sigmoid()
        n = (an + r * bn).tanh()
        return [(1 - z) * n + z * states[0]], {"r": r, "z": z, "n": n, "m": bn}

    def sweep(self, x, index, backwards):
        each, live, steps = len(self.params) // len(self.initial[0]), self.live(), {}
        params = [param.double() for param in self.params[index * each : (index + 1) * each]]
        states = [state[index].double() for state in self.initial]
        for time in sorted(range(len(x)), reverse=backwards):
            new, gates = self.step(x[time] * live[time], states, *params)
            states = [torch.where(live[time], *pair) for pair in zip(new, states, strict=True)]
            steps[time] = gates | dict(zip("hc", states, strict=False))
        return {key: torch.stack([steps[time][key] for time in range(len(x))]) for key in steps[0]}

    def saved(self, keys):
        """For each key, a list over the sweeps. t is tanh(c), and m what the hidden state adds to n."""
        x, sweeps, directions = self.x.double(), [], 1 + self.bidirectional
        for _ in range(self.layers):
            for direction in range(directions):
                sweeps.append(self.sweep(x, len(sweeps), direction == 1))
            x = torch.cat([sweep["h"] for sweep in sweeps[-directions:]], 2)
        return [[sweep[key].to(self.x.dtype) for sweep in sweeps] for key in keys]


def stack_of(make, states, lengths=None, layers=1, bidirectional=False, biases=True, steps=4):
    rows, directions, params = (2 + states) * HIDDEN, 1 + bidirectional, []
    for index in range(layers * directions):
        features = FEATURES if index < directions else directions * HIDDEN
        shapes = [(rows, features), (rows, HIDDEN), *[(rows,)] * 2 * biases]
        params += [make(shape, low=-0.6, high=0.6) for shape in shapes]
    initial = [make((layers * directions, 3, HIDDEN)) for _ in range(states)]
    return Stack(make((steps, 3, FEATURES)), initial, params, lengths, layers, bidirectional)


def stacks(make, states):
    """Each with its batch_first."""
    yield stack_of(make, states), False
    yield stack_of(make, states, steps=1), True
    yield stack_of(make, states, bidirectional=True, biases=False), True
    yield stack_of(make, states, layers=2, biases=False), False
    yield stack_of(make, states, [4, 2, 1]), False
    yield stack_of(make, states, [4, 4, 2], layers=2, bidirectional=True), False


def swapped(x, batch_first):
    return x.transpose(0, 1) if batch_first and x is not None else x


def given(stack, batch_first):
    """The operators' input, params, hx and batchSizes."""
    hx = stack.initial if stack.is_lstm else stack.initial[0]
    if stack.lengths is None:
        return swapped(stack.x, batch_first).contiguous(), stack.params, hx, None
    return stack.x.flatten(0, 1), stack.params, hx, stack.live().sum((1, 2))


def taken(x, params, hx, sizes, layers, bidirectional, batch_first):
    initial = hx if isinstance(hx, list) else [hx]
    if sizes is None:
        return Stack(swapped(x, batch_first), initial, params, None, layers, bidirectional)
    x = x.unflatten(0, (len(sizes), -1))
    lengths = (sizes.cpu() > torch.arange(x.shape[1])[:, None]).sum(1).tolist()
    return Stack(x, initial, params, lengths, layers, bidirectional)


def forward_samples(states):
    def samples(make):
        for index, (stack, batch_first) in enumerate(stacks(make, states)):
            settings = stack.has_biases, stack.layers, 0.0, index != 2, stack.bidirectional, batch_first
            yield *given(stack, batch_first), *settings

    return samples


def forward(x, params, hx, sizes, _biases, layers, _dropout, train, bidirectional, batch_first):
    stack = taken(x, params, hx, sizes, layers, bidirectional, batch_first)
    y, *last = stack.run(train)
    keys = "ijfohct" if stack.is_lstm else "rznmh"
    return swapped(y, batch_first), *last, *(stack.saved(keys) if train and x.is_cpu else [None] * len(keys))


def lstm_gradient_samples(make):
    for index, (stack, batch_first) in enumerate(stacks(make, 2)):
        x, params, hx, sizes = given(stack, batch_first)
        dy = make(
            swapped(torch.empty(*stack.x.shape[:2], (1 + stack.bidirectional) * HIDDEN), batch_first).shape
        )
        gradients = [dy, make(hx[0].shape), make(hx[0].shape)]
        gradients = [None if index == (1, 3, 3)[k] else each for k, each in enumerate(gradients)]
        settings = stack.has_biases, stack.layers, 0.0, True, stack.bidirectional, batch_first, None
        yield x, hx, params, *gradients, *stack.saved("ijfohct"), sizes, *settings


def gru_gradient_samples(make):
    for stack, batch_first in stacks(make, 1):
        x, params, hx, sizes = given(stack, batch_first)
        dy = make(
            swapped(torch.empty(*stack.x.shape[:2], (1 + stack.bidirectional) * HIDDEN), batch_first).shape
        )
        settings = stack.has_biases, stack.layers, stack.bidirectional, batch_first
        yield x, params, hx, dy, make(hx.shape), *stack.saved("rznmh"), sizes, *settings


def backward(x, params, hx, sizes, layers, bidirectional, batch_first, dy, *dlast):
    stack = taken(x, params, hx, sizes, layers, bidirectional, batch_first)
    dx, *rest = stack.gradients(swapped(dy, batch_first), *dlast)
    return swapped(dx, batch_first).reshape(x.shape), *rest


def lstm_gradients(x, hx, params, dy, dh, dc, *rest):
    sizes, _, layers, _, _, bidirectional, batch_first, _ = rest[7:]
    return backward(x, params, hx, sizes, layers, bidirectional, batch_first, dy, dh, dc)


def gru_gradients(x, params, hx, dy, dh, *rest):
    sizes, _, *settings = rest[5:]
    return backward(x, params, hx, sizes, *settings, dy, dh)


def as_the_chip(*_, **__):
    return NARROW_SUMS if current_chip() in ("910", "310P") else SUMS


def from_saved_gates(x, *_, **__):
    return NARROW_SUMS if x.dtype in (F16, BF16) else as_the_chip()


def bad_stacks(make):
    stack = stack_of(make, 1, layers=2)
    x, params, hx, _ = given(stack, False)

    def call(fragment, x=x, params=params, hx=hx, sizes=None, layers=2, dropout=0.0, train=False):
        outputs = make((4, 3, HIDDEN)), make((2, 3, HIDDEN)), *[None] * 5
        return refused(fragment, x, params, hx, sizes, True, layers, dropout, train, False, False, *outputs)

    yield call("params", layers=3)
    yield call("params[4]", params=params[:4] * 2)
    yield call("hx", hx=hx[:1])
    yield call("no step", x=x[:0])
    yield call("batchSizes", x=x.flatten(0, 1), sizes=make.of([3] * 5, I64))
    yield call("dropout", dropout=0.5, train=True)
    yield call("hOut", train=True)


def reaches_aclnn(x, params, _hx, sizes, *_):
    return x.dtype != BF16 and (len(params) == 4 if len(params[0]) == 4 * HIDDEN else sizes is None)


op("aclnnLSTM", forward, forward_samples(2), accuracy=as_the_chip, client_when=reaches_aclnn)
op("aclnnGRU", forward, forward_samples(1), accuracy=as_the_chip, client_when=reaches_aclnn, bad=bad_stacks)
op(
    "aclnnLstmBackward",
    lstm_gradients,
    lstm_gradient_samples,
    accuracy=from_saved_gates,
    client_when=lambda x, hx, params, *_: reaches_aclnn(x, params, hx, None),
)
op(
    "aclnnGRUBackward",
    gru_gradients,
    gru_gradient_samples,
    accuracy=from_saved_gates,
    client_when=lambda x, params, hx, *rest: reaches_aclnn(x, params, hx, rest[7]),
)


def cells(make):
    for batch, biased in ((3, True), (2, False), (0, True)):
        gates, biases = (batch, 4 * HIDDEN), [make((4 * HIDDEN,)) if biased else None for _ in range(2)]
        yield make(gates), make(gates), make((batch, HIDDEN)), *biases


def cell(a, b, c, *biases):
    """PyTorch's CPU back end has only the cell with weights."""
    gates = a + b + sum(bias for bias in biases if bias is not None)
    h, c = torch.lstm_cell(gates, (c, c), torch.eye(4 * HIDDEN), torch.zeros(4 * HIDDEN, HIDDEN))
    i, f, g, o = gates.chunk(4, 1)
    return h, c, torch.cat([i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()], 1)


def cell_gradient_samples(make):
    for index, (a, _, c, bias, _) in enumerate(cells(make)):
        next_c, storage = saved_cell(a, c)
        yield make(c.shape), None if index == 1 else make(c.shape), c, next_c, storage, bias is not None


def saved_cell(gates, c):
    i, f, g, o = (gates.double() / 2).chunk(4, 1)
    storage = torch.cat([i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()], 1).to(c.dtype)
    i, f, g, _ = storage.double().chunk(4, 1)
    return (f * c + i * g).to(c.dtype), storage


def cell_gradients(dh, dc, c, _next_c, storage, has_bias):
    i, f, g, o = storage.chunk(4, 1)
    inputs = torch.cat([i.logit(), f.logit(), g.atanh(), o.logit()], 1).requires_grad_(), c.requires_grad_()
    results = cell(inputs[0], 0, c)[:2]
    dgates, dc = torch.autograd.grad(results, inputs, (dh, torch.zeros_like(c) if dc is None else dc))
    return dgates, dc, dgates.sum(0) if has_bias else None


def not_bf16(x, *_):
    return x.dtype != BF16


op("aclnnThnnFusedLstmCell", cell, cells, client=aten._thnn_fused_lstm_cell, client_when=not_bf16)
op(
    "aclnnThnnFusedLstmCellBackward",
    cell_gradients,
    cell_gradient_samples,
    accuracy=from_saved_gates,
    client=aten._thnn_fused_lstm_cell_backward_impl,
)

# By name, an operator runs one sweep, and its weights are transposed.
FORWARDS = {"gate_order": "ifjo", "direction": "UNIDIRECTIONAL"}
BACKWARDS = {"gate_order": "ifjo", "direction": "REDIRECTIONAL"}


def one_sweep(x, initial, params, seq_length=None, direction="UNIDIRECTIONAL", **_):
    """As the first or the second half of a layer of two directions, and the means to pick that half."""
    if seq_length is None or seq_length.dim() == 0:
        lengths = None
    else:
        lengths = seq_length.tolist() if seq_length.dim() == 1 else seq_length[..., 0].sum(0).long().tolist()
    initial = [state.reshape(1, -1, HIDDEN).repeat(2, 1, 1) for state in initial]
    return Stack(x, initial, params * 2, lengths, 1, True), int(direction == "REDIRECTIONAL")


def sweep_results(keys, *arguments, **attributes):
    stack, half = one_sweep(*arguments, **attributes)
    return stack.run()[0].chunk(2, 2)[half], *(each[half] for each in stack.saved(keys))


def sweep_gradients(dy, dlast, *arguments, **attributes):
    stack, half = one_sweep(*arguments, **attributes)

    def placed(gradient, axis):
        return torch.cat([gradient * (half == 0), gradient * (half == 1)], axis)

    dx, *dinitial, dparams = stack.gradients(placed(dy, 2), *(placed(each[None], 0) for each in dlast))
    return dx, [each[half] for each in dinitial], [each.t() for each in dparams[4 * half : 4 * half + 4]]


def lstm_params(w, b):
    return [w[:FEATURES].T, w[FEATURES:].T, b, torch.zeros_like(b)]


def lstm_sweeps(make):
    for lengths, attributes in ((None, FORWARDS), ([4, 3, 1], FORWARDS), ([4, 2, 2], BACKWARDS)):
        stack = stack_of(make, 2, lengths)
        mask = stack.live().expand(-1, -1, HIDDEN).to(F16) if lengths else None
        yield (
            stack.x,
            torch.cat(stack.params[:2], 1).T.contiguous(),
            stack.params[2],
            mask,
            *stack.initial,
            attributes,
        )


def lstm_sweeps_with_lengths(make):
    yield from lstm_sweeps(make)
    x, w, b, _, *rest = next(lstm_sweeps(make))
    yield x, w, b, make.of([4, 2, 1], I32), *rest


def lstm_sweep(x, w, b, mask, h, c, **attributes):
    return sweep_results("hcijfot", x, [h, c], lstm_params(w, b), mask, **attributes)


def npu_lstm(x, w, b, mask, h, c, direction, **_):
    settings = True, 1, 0.0, True, False, False, mask is not None, direction == "REDIRECTIONAL"
    return torch.ops.npu.npu_lstm(x, w, b, x.new_empty(0) if mask is None else mask, h, c, *settings)


def unused(make, count):
    return [torch.zeros((), dtype=make.dtype) for _ in range(count)]


def lstm_sweep_gradient_samples(make):
    for x, w, b, mask, h, c, attributes in lstm_sweeps(make):
        y, *saved = (
            each.to(x.dtype)
            for each in lstm_sweep(
                *(t.double() for t in (x, w, b)), mask, h.double(), c.double(), **attributes
            )
        )
        gradients = make(y.shape), make(h.shape[1:]), make(h.shape[1:])
        last = unused(make, 1)[0] if mask is None else mask, torch.zeros((), dtype=U8), *unused(make, 3)
        yield x, w, b, y, h[0], c[0], *saved[:2], *gradients, *saved[2:], *last, attributes


def lstm_sweep_gradients(x, w, b, _y, h, c, _hs, _cs, dy, dh, dc, *rest, **attributes):
    dx, dinitial, dparams = sweep_gradients(dy, (dh, dc), x, [h, c], lstm_params(w, b), rest[5], **attributes)
    return torch.cat(dparams[:2]), dparams[2], dx, *dinitial


def npu_lstm_backward(x, w, b, y, h, c, hs, cs, dy, dh, dc, *rest, direction, **_):
    gradients = dy, dh.expand_as(y).contiguous(), dc.expand_as(y).contiguous()
    sizes = rest[5][..., 0].sum(1).long().cpu() if rest[5].dim() else torch.full((len(x),), x.shape[1])
    saved = h[None], c[None], y, hs, cs, *rest[:5], direction == "REDIRECTIONAL"
    dx, dw, db, dh, dc = torch.ops.npu.npu_lstm_data_backward(*gradients, x, sizes, w, b, *saved)
    return dw, db, dx, dh[0], dc[0]


def bad_lstm_sweeps(make):
    *inputs, attributes = next(lstm_sweeps(make))
    outputs = [make((4, 3, HIDDEN)) for _ in range(8)]
    for name, value in (("gate_order", "ijfo"), ("use_peephole", True), ("keep_prob", 0.5), ("num_proj", 2)):
        yield refused(name, *inputs, attributes | {name: value}, outputs=outputs, status=NOT_BUILT)
    yield refused("init_c", *inputs[:5], make((2, HIDDEN)), attributes, outputs=outputs)


op(
    "DynamicRNN",
    lstm_sweep,
    lstm_sweeps_with_lengths,
    accuracy=as_the_chip,
    client=npu_lstm,
    bad=bad_lstm_sweeps,
)
op(
    "DynamicRNNGrad",
    lstm_sweep_gradients,
    lstm_sweep_gradient_samples,
    accuracy=from_saved_gates,
    client=npu_lstm_backward,
)


def lstm_steps(make):
    stack = stack_of(make, 2, steps=1)
    w_x, w_h = (each.T.contiguous() for each in stack.params[:2])
    for bias in (stack.params[2], None):
        yield stack.x, w_x, w_h, bias, None, *stack.initial, {"gate_order": "ifco"}


def lstm_step(x, w_x, w_h, b, _seq_length, h, c, **_):
    return lstm_sweep(x, torch.cat([w_x, w_h]), torch.zeros_like(w_x[0]) if b is None else b, None, h, c)


def npu_lstm_cell(x, w_x, w_h, b, _seq_length, h, c, **_):
    biases = () if b is None else (b, torch.zeros_like(b))
    y, h, c, *gates = torch.ops.npu.npu_lstm_cell(x[0], w_x, w_h, h[0], c[0], *biases)
    return y, h[None], c[None], *gates


def lstm_step_gradient_samples(make):
    _, (x, w_x, w_h, _, _, h, c, _) = lstm_steps(make)
    results = lstm_step(x.double(), w_x.double(), w_h.double(), None, None, h.double(), c.double())
    y, hs, cs, *gates = (each.to(x.dtype) for each in results)
    gradients = make(y.shape), make(h.shape[1:]), make(h.shape[1:])
    yield x[0], w_x, w_h, y, h[0], c[0], hs[0], cs[0], *gradients, *gates, *unused(make, 5), FORWARDS


def lstm_step_gradients(x, w_x, w_h, _y, h, c, _hs, _cs, dy, dh, dc, *_, **__):
    params = lstm_params(torch.cat([w_x, w_h]), torch.zeros_like(w_x[0]))
    dx, dinitial, dparams = sweep_gradients(dy, (dh, dc), x[None], [h, c], params)
    return *dparams[:3], dx[0], *dinitial


def npu_lstm_cell_backward(x, w_x, w_h, y, h, c, hs, cs, dy, dh, dc, *rest, **_):
    dx, dw_x, dw_h, db, _, dh, dc = torch.ops.npu.npu_lstm_cell_backward(
        dy, dh, dc, x, w_x, w_h, h, c, y, hs, cs, *rest[:5]
    )
    return dw_x, dw_h, db, dx, dh, dc


op("DynamicRNNV2", lstm_step, lstm_steps, accuracy=as_the_chip, client=npu_lstm_cell)
op(
    "DynamicRNNV2Grad",
    lstm_step_gradients,
    lstm_step_gradient_samples,
    accuracy=from_saved_gates,
    client=npu_lstm_cell_backward,
)


def gru_sweeps(make, biases=True):
    stack = stack_of(make, 1)
    params = [
        each.t().contiguous() if biases or each.dim() == 2 else torch.zeros_like(each)
        for each in stack.params
    ]
    yield stack.x, *params, None, stack.initial[0][0], {"gate_order": "rzh"}


def gru_sweep(x, w_x, w_h, b_x, b_h, _seq_length, h, **_):
    return sweep_results("hzrnm", x, [h], [w_x.T, w_h.T, b_x, b_h])


def npu_gru(x, w_x, w_h, b_x, b_h, _seq_length, h, **_):
    return torch.ops.npu.npu_gru(x, h, w_x, w_h, b_x, b_h, x.new_zeros(()), True, 1, 0.0, True, False, False)


def gru_sweep_gradient_samples(make):
    for x, *params, _, h, attributes in gru_sweeps(make, biases=False):
        y, hs, *gates = (
            each.to(x.dtype) for each in gru_sweep(*(t.double() for t in (x, *params)), None, h.double())
        )
        yield x, *params[:2], y, h, hs, make(y.shape), make(h.shape), *gates, *unused(make, 2), attributes


def gru_sweep_gradients(x, w_x, w_h, _y, h, _hs, dy, dh, *_, **__):
    dx, dinitial, dparams = sweep_gradients(
        dy, (dh,), x, [h], [w_x.T, w_h.T, *[torch.zeros_like(w_x[0])] * 2]
    )
    return *dparams, dx, *dinitial


def npu_gru_backward(x, w_x, w_h, y, h, hs, dy, dh, *rest, **_):
    bias = torch.zeros_like(w_x[0])
    inputs = dy, dh.expand_as(y).contiguous(), x, w_x, w_h, bias, bias, rest[4], h, y, hs, *rest[:4]
    dw_x, dw_h, dx, db_x, db_h, dh = torch.ops.npu.npu_gru_backward(*inputs)
    return dw_x, dw_h, db_x, db_h, dx, dh


op("DynamicGRUV2", gru_sweep, gru_sweeps, accuracy=as_the_chip, client=npu_gru)
op(
    "DynamicGRUV2Grad",
    gru_sweep_gradients,
    gru_sweep_gradient_samples,
    accuracy=from_saved_gates,
    client=npu_gru_backward,
)
