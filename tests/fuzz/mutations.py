"""Ways to mutate a call. Many keep it consistent, so that it gets past the first checks."""

import math
import struct

import numpy as np

from fuzz.arena import STRANGE_PLACES, STRANGE_WORKSPACES, width_of
from fuzz.calls import DESTROYED, FOREIGN, Argument, Scalar, Tensor, copied
from harness import formats, layouts
from harness.catalog import POINTER_KINDS, TENSOR_KINDS, operators
from harness.device import dense_strides
from harness.library import TYPES

SMALL = [*range(-4, 10), 0, 0, 1, 1, -1]
MIDDLING = [15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1000, -100]
HUGE = [2**16, 2**24, 2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**40, 2**55, 2**56, 2**62, 2**63 - 2, 2**63 - 1]
HUGE += [-value for value in HUGE] + [-(2**63)]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 1e-5, 1e-30, 1e-320, 1e4, 1e10, -1e10, 2.0**63, 1e30, 1e300]
REALS += [-1e300, math.inf, -math.inf, math.nan, math.nan]
WORDS = ["", " ", "{}", "%s%n", "é", "x" * 300, "none", "mean", "sum", "BSH", "SBH", "BSND", "BNSD", "TND"]
WORDS += ["NCHW", "NHWC", "NCDHW", "SAME", "VALID", "constant", "reflect", "nearest", "bilinear", "half"]
DTYPES = [*TYPES, *["float32", "float16", "int64", "int32"] * 3]
BAD_CODES = [-1, 5, 13, 30, 99, 255, 256, -(2**31), 2**31 - 1]
FORMATS = [-1, 0, 1, 2, 3, 4, 12, 16, 27, 29, 30, 32, 33, 35, 47, 50, 51, 52, 53, 54, 7, 258, 2**31 - 1]
PRIVATE = [formats.FRACTAL_NZ, formats.FRACTAL_NZ, formats.NC1HWC0, formats.FRACTAL_Z]
FLOAT_CODES = {"float16": "f2", "float32": "f4", "float64": "f8", "complex64": "f4", "complex128": "f8"}
INTEGER_KINDS = {"Int": 64, "UInt64": 64, "UInt32": 32, "Int32": 32, "Int8": 8}
LIST_ITEMS = {"Ints": "Int", "Reals": "Real", "Bools": "Flag", "Numbers": "Number"}
LIST_ITEMS |= {"Ins": "In", "Outs": "Out", "InOuts": "InOut"}
MOST_BLOCKED = 1 << 12


def wrapped(value, bits=64):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def integer(random, near=0):
    nearby = (near - 1, near + 1, -near, 2 * near, near // 2)
    return wrapped(random.choice(random.choice((SMALL, SMALL, nearby, MIDDLING, HUGE, HUGE))))


def length(random, near=1):
    if random.random() < 0.12:
        return random.choice(HUGE)
    return wrapped(random.choice((0, 0, 1, 1, 2, 3, near - 1, near + 1, 2 * near, random.choice(MIDDLING))))


def dtype(random):
    return random.choice(BAD_CODES if random.random() < 0.05 else DTYPES)


def element(random, name):
    """The bytes of one wild value."""
    with np.errstate(over="ignore"):
        if name in FLOAT_CODES:
            return np.array(random.choice(REALS), FLOAT_CODES[name]).tobytes()
        if name == "bfloat16":
            return np.array(random.choice(REALS), "f4").tobytes()[2:]
    return struct.pack("<q", integer(random))[: width_of(name)]


def new_tensor(random, call, written):
    if (others := call.tensors()) and random.random() < 0.8:
        model = random.choice(others)
        shape = model.shape[random.choice((0, 0, -1, 1)) :]
        return Tensor(random.choice((model.dtype, model.dtype, dtype(random))), shape, model.data, written)
    shape = tuple(length(random, 3) for _ in range(random.randrange(5)))
    return Tensor(dtype(random), shape, random.randbytes(random.choice((0, 64))), written)


def new_value(random, call, kind, old=None):
    if kind in INTEGER_KINDS:
        return wrapped(integer(random, old if type(old) is int else 0), INTEGER_KINDS[kind])
    if kind in LIST_ITEMS:
        return [new_value(random, call, LIST_ITEMS[kind]) for _ in range(random.choice((0, 1, 2, 2, 3, 17)))]
    if kind in TENSOR_KINDS:
        return new_tensor(random, call, "Out" in kind)
    if kind == "Number" and random.random() < 0.2:
        return Scalar(dtype(random), random.randbytes(16))
    if kind == "Number":
        return random.choice((integer(random), random.choice(REALS), True, complex(random.choice(REALS), 1)))
    if kind == "Text" and isinstance(old, str) and old and random.random() < 0.5:
        letters = "".join(random.choices(old, k=len(old)))
        return random.choice(
            (old.upper(), old.lower(), old[1:], old[:-1], f"{old}_", f"{old}_{old}", letters)
        )
    if kind == "Type":
        return dtype(random)
    return random.choice({"Text": WORDS, "Flag": (False, True)}.get(kind, REALS))


def fill(random, call):
    """Makes pure noise of a blank call."""
    by_name = operators()[call.name].by_name
    arguments, call.arguments = call.arguments, []
    for argument in arguments:
        if by_name and not argument.is_attribute:
            argument.kind = "Out" if "Out" in argument.kind else "In"
        argument.value = new_value(random, call, argument.kind)
        call.arguments.append(argument)


def change_list(random, call, kind, items):
    how, at = random.randrange(8), random.randrange(len(items))
    if how == 0:
        del items[at]
    elif how == 1:
        items.insert(at, copied(items[at]))
    elif how == 2:
        random.shuffle(items)
    elif how == 3 and kind not in TENSOR_KINDS and kind != "Number":
        items[:] = [new_value(random, call, kind, items[at])] * len(items)
    else:
        items[at] = new_value(random, call, kind, items[at])


def change_argument(random, call):
    """Prefers those that are not tensors, or are left out: the tensors have mutations of their own."""
    plain = [each for each in call.arguments if type(each.value) is not Tensor]
    argument = random.choice(plain if plain and random.random() < 0.95 else call.arguments)
    if argument.kind in LIST_ITEMS and argument.value and random.random() < 0.9:
        change_list(random, call, LIST_ITEMS[argument.kind], argument.value)
    else:
        argument.value = new_value(random, call, argument.kind, argument.value)


def mutate_handle(random, call):
    """Null, destroyed, or of another type."""
    argument = random.choice(call.arguments)
    if argument.kind in POINTER_KINDS or argument.is_attribute:
        if argument.kind == "Text" or argument.is_attribute or random.random() < 0.7:
            argument.value = None
        else:
            argument.handle = random.choice((DESTROYED, FOREIGN))


def change_count(random, call):
    """Only a by-name call can have too few or too many arguments, or an attribute of the wrong type."""
    if not operators()[call.name].by_name or len(call.arguments) < 2:
        return change_argument(random, call)
    at = random.randrange(len(call.arguments))
    argument = call.arguments[at]
    if argument.is_attribute:
        argument.kind = random.choice(("Int", "Real", "Flag", "Text", "Ints", "Reals"))
        argument.value = new_value(random, call, argument.kind)
    elif random.random() < 0.5:
        del call.arguments[at]
    else:
        call.arguments.insert(at, Argument(argument.name, argument.kind, copied(argument.value)))
    return None


def mutate_workspace(random, call):
    call.workspace = random.choice(STRANGE_WORKSPACES)


def rename_length(random, call):
    """Every axis of one length gets another, and perhaps so do the integers that may stand for it."""
    lengths = [each for tensor in call.tensors() for each in tensor.shape]
    old = random.choice(lengths or [1])
    new = length(random, old)
    for tensor in call.tensors():
        tensor.shape = tuple(new if each == old else each for each in tensor.shape)
        if new > 1 << 15 and old > 0 and tensor.strides is None:
            tensor.strides = tuple(0 if each == new else 1 for each in tensor.shape)
    for argument in call.arguments if random.random() < 0.5 else ():
        if argument.kind == "Int" and argument.value == old:
            argument.value = new
        elif argument.kind == "Ints" and argument.value:
            argument.value = [new if each == old else each for each in argument.value]


def rename_dtype(random, call):
    old, new = random.choice([tensor.dtype for tensor in call.tensors()] or [None]), dtype(random)
    for tensor in call.tensors():
        tensor.dtype = new if tensor.dtype == old else tensor.dtype


def change_every_rank(random, call):
    added = random.choice(((), (), (1,), (0,), (2,), (1,) * 4, (1,) * 12))
    for tensor in call.tensors():
        if not tensor.on_host:
            tensor.shape, tensor.strides = added + tensor.shape[0 if added else 1 :], None


def change_shape(random, tensor, _call):
    shape, how = list(tensor.shape), random.randrange(8)
    at = random.randrange(len(shape) or 1)
    if how == 0 or not shape:
        shape.insert(at, length(random))
    elif how == 1:
        del shape[at]
    elif how == 2:
        random.shuffle(shape)
    elif how == 3:
        shape = random.choice(([], [wrapped(math.prod(shape))], [1] * random.choice((5, 13, 16)) + shape))
    else:
        shape[at] = length(random, shape[at])
    tensor.shape, tensor.strides = tuple(shape), None


def change_layout(random, tensor, _call):
    if all(0 <= each < 1 << 15 for each in tensor.shape):
        strides, offset = random.choice(layouts.VARIED)(tensor.shape, random)
        tensor.strides, tensor.offset = tuple(map(wrapped, strides)), wrapped(offset)


def change_strides(random, tensor, _call):
    strides = list(map(wrapped, tensor.strides or dense_strides(tensor.shape)))
    if not strides or random.random() < 0.25:
        tensor.offset = integer(random)
        return
    at = random.randrange(len(strides))
    strides[at] = random.choice((0, integer(random, strides[at])))
    tensor.strides = tuple(strides)


def change_dtype(random, tensor, _call):
    tensor.dtype = dtype(random)


def change_data(random, tensor, call):
    if tensor.written and not any(tensor.data):
        tensor = random.choice(call.tensors())
    value, how = element(random, tensor.dtype), random.randrange(6)
    count = len(tensor.data) // len(value)
    if how == 0 or count == 0:
        tensor.data = value
    elif how == 1:
        tensor.data = random.randbytes(min(len(tensor.data), 1024))
    else:
        at = random.randrange(count) * len(value)
        tensor.data = tensor.data[:at] + value + tensor.data[at + len(value) :]


def change_format(random, tensor, _call):
    if random.random() < 0.5:
        tensor.format = random.choice(FORMATS)
        if random.random() < 0.3:
            tensor.storage = tuple(length(random, 16) for _ in range(random.choice((1, 2, 4, 5, 17))))
    elif (
        len(tensor.shape) <= 4 and min(tensor.shape, default=1) > 0 and math.prod(tensor.shape) < MOST_BLOCKED
    ):
        tensor.format = random.choice(PRIVATE)
        model = np.empty(tensor.shape, "u1" if width_of(tensor.dtype) == 1 else "u2")
        tensor.storage = formats.stored(model, tensor.format).shape


def misplace(random, tensor, _call):
    tensor.place = random.choice(STRANGE_PLACES)


def overlap(random, tensor, call):
    shift = random.choice((0, 0, 1, 2, 5)) * width_of(tensor.dtype)
    tensor.over = (random.randrange(len(call.tensors())), shift)


def change_side(_random, tensor, call):
    tensor.on_host = operators()[call.name].interface != "aclnn" and not tensor.on_host


def of_a_tensor(change):
    return lambda random, call: (tensors := call.tensors()) and change(random, random.choice(tensors), call)


WEIGHTS = {
    change_argument: 22,
    rename_length: 14,
    rename_dtype: 6,
    change_every_rank: 3,
    mutate_handle: 4,
    change_count: 2,
    mutate_workspace: 3,
    of_a_tensor(change_shape): 9,
    of_a_tensor(change_layout): 5,
    of_a_tensor(change_strides): 6,
    of_a_tensor(change_dtype): 6,
    of_a_tensor(change_data): 14,
    of_a_tensor(change_format): 3,
    of_a_tensor(misplace): 2,
    of_a_tensor(overlap): 5,
    of_a_tensor(change_side): 1,
}
MUTATIONS = [mutation for mutation, weight in WEIGHTS.items() for _ in range(weight)]


def mutate(random, call):
    for _ in range(random.choice((1, 1, 1, 2, 2, 3, 4))):
        random.choice(MUTATIONS)(random, call)
