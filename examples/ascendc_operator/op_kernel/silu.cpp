// y = x * sigmoid(x). The cores take tiles in turn, and each queue has two buffers so that the pipes overlap.
#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void silu(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
  GET_TILING_DATA(shape, tiling);
  GlobalTensor<DTYPE_X> inputs, outputs;
  inputs.SetGlobalBuffer(reinterpret_cast<__gm__ DTYPE_X*>(x));
  outputs.SetGlobalBuffer(reinterpret_cast<__gm__ DTYPE_X*>(y));
  TPipe pipe;
  TQue<TPosition::VECIN, 1> loaded;
  TQue<TPosition::VECOUT, 1> computed;
  pipe.InitBuffer(loaded, 2, shape.tile * sizeof(DTYPE_X));
  pipe.InitBuffer(computed, 2, shape.tile * sizeof(DTYPE_X));

  for (uint64_t first = GetBlockIdx() * shape.tile; first < shape.count;
       first += GetBlockNum() * shape.tile) {
    const uint32_t count = min(shape.tile, shape.count - first);
    const DataCopyExtParams row(1, count * sizeof(DTYPE_X), 0, 0, 0);

    LocalTensor<DTYPE_X> in = loaded.AllocTensor<DTYPE_X>();
    DataCopyPad(in, inputs[first], row, {});
    loaded.EnQue(in);
    in = loaded.DeQue<DTYPE_X>();

    LocalTensor<DTYPE_X> out = computed.AllocTensor<DTYPE_X>();
    Sigmoid(out, in, count);
    Mul(out, out, in, count);
    loaded.FreeTensor(in);
    computed.EnQue(out);
    out = computed.DeQue<DTYPE_X>();

    DataCopyPad(outputs[first], out, row);
    computed.FreeTensor(out);
  }
}
