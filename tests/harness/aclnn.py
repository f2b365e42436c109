"""Calls aclnn operators, with arguments converted as the generator's descriptors say."""

import collections
import ctypes
import functools
from ctypes import POINTER, byref, c_bool, c_double, c_float, c_int, c_int64, c_uint64, c_void_p

from harness import device
from harness.catalog import TENSOR_KINDS, operators
from harness.library import STATUS, acl, array, bind, last_error, scribble, type_code

BY_VALUE = {
    "Int": c_int64,
    "Int32": ctypes.c_int32,
    "Int8": ctypes.c_int8,
    "UInt32": ctypes.c_uint32,
    "UInt64": c_uint64,
    "Enum": c_int64,
    "Real": c_double,
    "Real32": c_float,
    "Flag": c_bool,
    "Type": c_int,
}
ARRAYS = {"Ints": ("IntArray", c_int64), "Bools": ("BoolArray", c_bool), "Reals": ("FloatArray", c_float)}
SCALARS = {bool: ("bool", c_bool), int: ("int64", c_int64), float: ("float64", c_double)}


@functools.cache
def phases(name):
    arguments = [BY_VALUE.get(parameter.kind, c_void_p) for parameter in operators()[name].parameters]
    first = bind("opapi", f"{name}GetWorkspaceSize", STATUS, *arguments, c_void_p, c_void_p)
    return first, bind("opapi", name, STATUS, c_void_p, c_uint64, c_void_p, c_void_p)


def created(handle):
    if not handle:
        raise last_error(-1)
    return handle


def create_tensor(view):
    if view is None:
        return None
    storage = view.storage_shape or (view.span,)
    return created(
        acl.aclCreateTensor(
            array(c_int64, view.shape),
            len(view.shape),
            type_code(view.dtype),
            array(c_int64, view.strides),
            view.offset,
            view.format,
            array(c_int64, storage),
            len(storage),
            view.buffer.address + view.start,
        )
    )


def create_scalar(number):
    if isinstance(number, complex):
        return created(
            acl.aclCreateScalar(array(c_double, (number.real, number.imag)), type_code("complex128"))
        )
    dtype, c_type = SCALARS[type(number)]
    return created(acl.aclCreateScalar(byref(c_type(number)), type_code(dtype)))


class AclnnCall:
    """One call, in steps that a test may separate: prepare, launch, release."""

    def __init__(self, name, arguments):
        self.parameters = operators()[name].parameters
        names = ", ".join(parameter.name for parameter in self.parameters)
        assert len(arguments) == len(self.parameters), f"{name} takes ({names})"
        self.first, self.second = self.phases(name)
        self.arguments = arguments
        self.owned = []
        self.texts = []
        self.tensors = {}
        self.executor = c_void_p()

    phases = staticmethod(phases)

    def convert(self, kind, value):
        if kind in BY_VALUE:
            return type_code(value) if kind == "Type" else value
        if value is None:
            return None
        if kind == "Text":
            self.texts.append(ctypes.create_string_buffer(value.encode()))
            return self.texts[-1]
        if kind in ARRAYS:
            noun, c_type = ARRAYS[kind]
            return self.own_array(noun, c_type, value)
        if kind == "Number":
            return self.own("Scalar", create_scalar(value))
        if kind == "Numbers":
            return self.own_array("ScalarList", c_void_p, [create_scalar(number) for number in value])
        if kind in ("Ins", "Outs", "InOuts"):
            return self.own_array("TensorList", c_void_p, [self.create_tensor(view) for view in value])
        self.tensors[id(value)] = self.own("Tensor", self.create_tensor(value))
        return self.tensors[id(value)]

    def create_tensor(self, view):
        return create_tensor(view)

    def own(self, noun, handle):
        self.owned.append((getattr(acl, f"aclDestroy{noun}"), handle))
        return handle

    def own_array(self, noun, c_type, values):
        memory = array(c_type, values)
        handle = created(getattr(acl, f"aclCreate{noun}")(memory, len(values)))
        scribble(memory)
        return self.own(noun, handle)

    def converted(self):
        return [self.convert(p.kind, value) for p, value in zip(self.parameters, self.arguments, strict=True)]

    def prepare(self):
        """Phase one. Returns the size of the workspace."""
        size = c_uint64()
        self.first(*self.converted(), byref(size), byref(self.executor))
        for text in self.texts:
            scribble(text)
        return size.value

    def executor_to_launch(self):
        executor, self.executor = self.executor, c_void_p()
        return executor

    def launch(self, workspace, size, stream=None):
        """Phase two, which frees the executor. A harness.ranks.Seat brings the other ranks along."""
        self.second(workspace, size, self.executor_to_launch(), stream or device.stream())
        for value in self.arguments:
            if hasattr(value, "start_the_others"):
                value.start_the_others()

    def shape_of(self, view):
        """The shape that the operator wrote back to the descriptor of `view`."""
        lengths, rank = POINTER(c_int64)(), c_uint64()
        acl.aclGetViewShape(self.tensors[id(view)], byref(lengths), byref(rank))
        shape = tuple(lengths[: rank.value])
        acl._ZdaPv(lengths)
        return shape

    def release(self):
        """Destroys the descriptors, and the executor if it never ran."""
        if self.executor:
            acl.aclDestroyAclOpExecutor(self.executor)
            self.executor = c_void_p()
        while self.owned:
            destroy, handle = self.owned.pop()
            destroy(handle)


class RepeatableCall(AclnnCall):
    """A call that is planned once and launched often. `address_of(view)` says where a tensor lies now."""

    def __init__(self, name, arguments, address_of):
        super().__init__(name, arguments)
        self.address_of = address_of

    def create_tensor(self, view):
        handle = create_tensor(view)
        acl.aclSetRawTensorAddr(handle, self.address_of(view))
        return handle

    def converted(self):
        self.handles = super().converted()
        return self.handles

    def prepare(self):
        size = super().prepare()
        acl.aclSetAclOpExecutorRepeatable(self.executor)
        return size

    def executor_to_launch(self):
        return self.executor

    def move(self, address_of, by_side=False):
        """With `by_side`, through the setters that count inputs and outputs apart."""
        tensors, parameters = collections.Counter(), collections.Counter()
        for parameter, value, handle in zip(self.parameters, self.arguments, self.handles, strict=True):
            if parameter.kind not in TENSOR_KINDS:
                continue
            side = ("Output" if parameter.is_written else "Input") if by_side else ""
            if parameter.is_list:
                for element, view in enumerate(value or ()):
                    set_address = getattr(acl, f"aclSetDynamic{side}TensorAddr")
                    set_address(self.executor, parameters[side], element, handle, address_of(view))
                    tensors[side] += 1
            elif value is not None:
                getattr(acl, f"aclSet{side}TensorAddr")(
                    self.executor, tensors[side], handle, address_of(value)
                )
                tensors[side] += 1
            parameters[side] += 1


def call(name, *arguments):
    """Runs an operator to its end. Tensors are Views. Returns the size of the workspace that it used."""
    return complete(AclnnCall(name, arguments))


def complete(pending):
    try:
        size = pending.prepare()
        workspace = device.Buffer(size) if size else None
        pending.launch(workspace.address if workspace else None, size)
        device.synchronize()
    finally:
        pending.release()
    return size
