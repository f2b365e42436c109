"""Calls libatb through its binary interface, with the arguments that the generator's descriptors name."""

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_int32, c_int64, c_size_t, c_uint64, c_void_p

from harness import device
from harness.aclnn import BY_VALUE, AclnnCall, created
from harness.by_name import UNDEFINED, Constant
from harness.catalog import TENSOR_KINDS, operators
from harness.library import (
    BAD_PARAMETER,
    DEVICE_FAULT,
    INTERNAL,
    NOT_BUILT,
    NULL_PARAMETER,
    OUT_OF_MEMORY,
    acl,
    array,
    bind,
    last_error,
    type_bits,
    type_code,
)

MAX_RANK, INLINE_TENSORS = 8, 65
# Places in the vtables, after the two destructors.
SET_STREAM, SETUP, EXECUTE = 2, 6, 7

# Each struct's members in order, as NAME:CODE in the letters of the struct module. The default is int32.
STRUCTS = {
    "RmsNorm": "layerType padding quantType epsilon:f layerNormEps:d rstd:? precisionMode modelType "
    "dynamicQuantType",
    "Linear": "transposeA:? transposeB:? hasBias:? outDataType enAccum:?",
    "GroupTopk": "groupNum k groupMultiFlag:H n:H",
    "PagedAttention": "headNum qkScale:f kvHeadNum maskType batchRunStatusEnable:? quantType outDataType "
    "hasQuantOffset:? compressType calcType scaleType inputLayout mlaVHeadSize",
    "ReshapeAndCache": "compressType kvCacheCfg",
    "Rope": "rotaryCoeff cosFormat",
    "SelfAttention": "quantType outDataType headNum kvHeadNum qScale:f qkScale:f batchRunStatusEnable:? "
    "isTriuMask calcType kernelType clampType clampMin:f clampMax:f maskType kvcacheCfg scaleType "
    "inputLayout mlaVHeadSize cacheType:b windowSize",
    "Elewise": "elewiseType",
}
C_TYPES = {
    "": c_int32,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
    "?": ctypes.c_bool,
    "H": ctypes.c_uint16,
    "b": ctypes.c_int8,
}


class Tensor(Structure):
    _fields_ = [
        ("dtype", c_int32),
        ("format", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("rank", c_uint64),
        ("device_data", c_void_p),
        ("host_data", c_void_p),
        ("bytes", c_uint64),
    ]

    @classmethod
    def of(cls, dtype, shape, layout=device.ND, **address):
        return cls(type_code(dtype), layout, tuple(shape[:MAX_RANK]), len(shape), **address)


class TensorList(Structure):
    _fields_ = [
        ("capacity", c_size_t),
        ("size", c_size_t),
        ("items", Tensor * INLINE_TENSORS),
        ("heap", c_void_p),
    ]


class VariantPack(Structure):
    _fields_ = [("inputs", TensorList), ("outputs", TensorList)]


def raise_on_failure(status, *_):
    """ATB's numbers are fewer than aclnn's, so the message tells the rest."""
    if status == 0:
        return
    error = last_error({1: BAD_PARAMETER, 3: INTERNAL, 4: DEVICE_FAULT, 26: OUT_OF_MEMORY}[status])
    if error.status == BAD_PARAMETER and " is null" in error.message:
        error.status = NULL_PARAMETER
    if error.status == INTERNAL and "not built" in error.message:
        error.status = NOT_BUILT
    raise error


def function(symbol, *arguments):
    bound = bind("atb", symbol, c_int32, *arguments)
    bound.errcheck = raise_on_failure
    return bound


def call_method(instance, place, *arguments):
    """Every argument is a pointer or a size."""
    address = ctypes.cast(instance, POINTER(POINTER(c_void_p)))[0][place]
    raise_on_failure(CFUNCTYPE(c_int32, *[c_void_p] * (1 + len(arguments)))(address)(instance, *arguments))


@functools.cache
def context():
    handle = c_void_p()
    function("_ZN3atb13CreateContextEPPNS_7ContextE", c_void_p)(byref(handle))
    call_method(handle, SET_STREAM, device.stream())
    return handle


@functools.cache
def param_struct(name):
    members = (member.partition(":") for member in STRUCTS[name].split())
    return type(name, (Structure,), {"_fields_": [(member, C_TYPES[code]) for member, _, code in members]})


class AtbCall(AclnnCall):
    """`executor` is the atb::Operation. Lengths on the host are Constants."""

    def __init__(self, name, arguments):
        self.name = name
        self.takes_pack = operators()[name].interface == "atb_operation"
        self.pack = None
        super().__init__(name, arguments)

    def phases(self, name):
        if self.takes_pack:
            return self.set_up, lambda *room_and_rest: self.execute(*room_and_rest[:2])
        kinds = [BY_VALUE.get(parameter.kind, c_void_p) for parameter in self.parameters]
        first = function(f"{name}GetWorkspaceSize", *kinds, c_void_p, c_void_p, c_void_p)
        second = function(name, c_void_p, c_uint64, c_void_p, c_void_p)
        return lambda *given: first(*given, context()), lambda *given: second(*given[:3], context())

    def create_tensor(self, view):
        if not isinstance(view, Constant):
            return super().create_tensor(view)
        shape = array(c_int64, view.data.shape), view.data.ndim
        return created(
            acl.aclCreateTensor(
                *shape, type_code(view.dtype), None, 0, device.ND, *shape, view.data.ctypes.data
            )
        )

    def address_of(self, view):
        return view.buffer.address + view.start

    def pack_tensor(self, view):
        if isinstance(view, Constant):
            return Tensor.of(view.dtype, view.data.shape, host_data=view.data.ctypes.data)
        start = self.address_of(view)
        address = start and start + view.offset * type_bits(view.dtype) // 8
        return Tensor.of(view.dtype, view.shape, view.format, device_data=address)

    def convert(self, kind, value):
        return value if self.takes_pack and kind in TENSOR_KINDS else super().convert(kind, value)

    def make_pack(self):
        self.pack = VariantPack()
        for parameter, value in zip(self.parameters, self.arguments, strict=True):
            if parameter.kind in TENSOR_KINDS and not (parameter.optional and value is None):
                tensors = self.pack.outputs if parameter.is_written else self.pack.inputs
                tensors.items[tensors.size] = Tensor(UNDEFINED) if value is None else self.pack_tensor(value)
                tensors.size += 1

    def set_up(self, *arguments):
        *values, size, operation = arguments
        stem = self.name.removesuffix("Operation")
        members = {p.name: value for p, value in zip(self.parameters, values) if p.kind not in TENSOR_KINDS}
        if not self.executor:
            symbol = f"_ZN3atb15CreateOperationINS_5infer{len(stem) + 5}{stem}ParamEEEiRKT_PPNS_9OperationE"
            function(symbol, c_void_p, c_void_p)(byref(param_struct(stem)(**members)), operation)
        self.make_pack()
        call_method(self.executor, SETUP, byref(self.pack), size, context())

    def execute(self, workspace, size):
        call_method(self.executor, EXECUTE, byref(self.pack), workspace, size, context())

    def executor_to_launch(self):
        return self.executor

    def release(self):
        function("_ZN3atb16DestroyOperationEPNS_9OperationE", c_void_p)(self.executor)
        self.executor = c_void_p()
        super().release()


class MovedAtbCall(AtbCall):
    """Like RepeatableCall: Setup finds the tensors at one place, and Execute at another."""

    def __init__(self, name, arguments, address_of):
        super().__init__(name, arguments)
        self.planned = self.address_of = address_of

    def move(self, address_of, by_side=False):
        self.address_of = self.planned
        self.prepare()
        self.address_of = address_of
        self.make_pack()
