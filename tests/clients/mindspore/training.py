"""Trains a small network for some steps, and prints the losses and times.

Usage: TARGET NETWORK eager|jit [SCALE]
"""

import json
import sys
import time

import mindspore
import numpy
from mindspore import mint, nn, ops
from mindspore.mint.nn import functional

TARGET, NETWORK, MODE = sys.argv[1:4]
SCALE = int(sys.argv[4]) if sys.argv[4:] else 1
# The CPU back end has no kernels for some of mint, so it gets the older layers that compute the same.
ON_CPU = TARGET == "CPU"
WIDTH, HEADS, CLASSES, LENGTH, CHANNELS = 32 * SCALE, 4, 50, 6 * SCALE, 8 * SCALE


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = (nn.Embedding if ON_CPU else mint.nn.Embedding)(CLASSES, WIDTH)
        self.first_norm, self.second_norm = (
            nn.LayerNorm((WIDTH,), epsilon=1e-5) if ON_CPU else mint.nn.LayerNorm(WIDTH) for _ in range(2)
        )
        self.query, self.key, self.value, self.merge = (mint.nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = mint.nn.Linear(WIDTH, 2 * WIDTH), mint.nn.Linear(2 * WIDTH, WIDTH)
        self.head = mint.nn.Linear(WIDTH, CLASSES)
        self.mask = mindspore.Tensor(numpy.triu(numpy.full((LENGTH, LENGTH), -1e9, "float32"), 1))

    def by_head(self, x):
        return mint.permute(x.reshape(x.shape[0], -1, HEADS, WIDTH // HEADS), (0, 2, 1, 3))

    def construct(self, tokens):
        x = self.embedding(tokens)
        normed = self.first_norm(x)
        keys = mint.permute(self.by_head(self.key(normed)), (0, 1, 3, 2))
        scores = mint.matmul(self.by_head(self.query(normed)), keys) * (WIDTH // HEADS) ** -0.5
        scores = scores + self.mask
        mixed = mint.matmul(mint.softmax(scores, -1), self.by_head(self.value(normed)))
        x = x + self.merge(mint.permute(mixed, (0, 2, 1, 3)).reshape(x.shape))
        x = x + self.down(functional.silu(self.up(self.second_norm(x))))
        return self.head(x).reshape(-1, CLASSES)


class Convolutional(nn.Cell):
    def __init__(self):
        super().__init__()
        if ON_CPU:
            self.convolution = nn.Conv2d(3, CHANNELS, 3, pad_mode="same")
        else:
            self.convolution = mint.nn.Conv2d(3, CHANNELS, 3, padding=1, bias=False)
        self.norm = (nn.BatchNorm2d if ON_CPU else mint.nn.BatchNorm2d)(CHANNELS)
        self.pool = nn.AvgPool2d(2, 2) if ON_CPU else mint.nn.AvgPool2d(2, 2)
        self.head = mint.nn.Linear(CHANNELS, CLASSES)

    def construct(self, images):
        x = self.pool(functional.relu(self.norm(self.convolution(images))))
        return self.head(mint.mean(x, (2, 3)))


def main():
    mindspore.set_device(TARGET)
    random = numpy.random.default_rng(0)

    def normal(shape):
        return mindspore.Tensor(random.normal(0, 0.3, shape).astype("float32"))

    if NETWORK == "transformer":
        network, inputs = Transformer(), mindspore.Tensor(random.integers(0, CLASSES, (2, LENGTH)))
    else:
        network, inputs = Convolutional(), normal((2 * LENGTH, 3, 8, 8))
    labels = mindspore.Tensor(random.integers(0, CLASSES, 2 * LENGTH).astype("int32" if ON_CPU else "int64"))
    network.set_train()
    for parameter in network.trainable_params():
        parameter.set_data(normal(parameter.shape))
    optimizer = (mindspore.experimental.optim if ON_CPU else mint.optim).AdamW(
        network.trainable_params(), lr=0.01
    )
    cross_entropy = ops.cross_entropy if ON_CPU else functional.cross_entropy

    def loss_of(inputs, labels):
        return cross_entropy(network(inputs), labels)

    with_gradients = mindspore.value_and_grad(loss_of, None, optimizer.parameters)
    if MODE == "jit":
        with_gradients = mindspore.jit(with_gradients)  # MindSpore cannot compile mint's optimizer
    losses, seconds = [], []
    for _ in range(5):
        start = time.perf_counter()
        loss, gradients = with_gradients(inputs, labels)
        optimizer(gradients)
        losses.append(float(loss.asnumpy()))
        optimizer.parameters[-1].asnumpy()  # waits for the update
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"losses": losses, "seconds": seconds}))


if __name__ == "__main__":
    main()
