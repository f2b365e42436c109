"""Entries with a fault put into them, on npu alone, which their known failures must not excuse."""

import os
from unittest import mock

from clients.pytorch.opinfo import runner


def crash(_):
    os.abort()


def wrong_gradient(result):
    if result.requires_grad:
        result.register_hook(lambda gradient: gradient * 1.001)
    return result


def wrong_indices(result):
    return (result[0], result[1] + 1) if isinstance(result, tuple) else result


def wrong_first_result(result):
    return (result[0] + 1, *result[1:])


def run(name, fault):
    entry = runner.ENTRIES[name]
    sound = entry.op

    def faulty(first, *others, **keywords):
        result = sound(first, *others, **keywords)
        return globals()[fault](result) if first.device.type == "npu" else result

    with mock.patch.object(entry, "op", faulty):
        return runner.run(name)
