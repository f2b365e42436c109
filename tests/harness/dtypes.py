"""Dtypes and sets of them. The first dtype of a set is tested most."""

import torch

BOOL = torch.bool
I8, I16, I32, I64 = torch.int8, torch.int16, torch.int32, torch.int64
U8, U16, U32, U64 = torch.uint8, torch.uint16, torch.uint32, torch.uint64
F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
C32, C64, C128 = torch.complex32, torch.complex64, torch.complex128

# These are plain names. The host holds such a tensor as uint8, one raw code to an element.
HIF8, E5M2, E4M3FN, E8M0 = "hifloat8", "float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu"
E2M1, E1M2, I4 = "float4_e2m1", "float4_e1m2", "int4"

HALVES = (F16, BF16)
MODEL_FLOATS = (F32, *HALVES)
FLOATS = (*MODEL_FLOATS, F64)
INDICES = (I64, I32)
SIGNED = (I32, I64, I8, I16)
INTEGERS = (*SIGNED, U8)
WIDE_UNSIGNED = (U16, U32, U64)
COMPLEX = (C64, C128)
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
EVERY = (*NUMBERS, BOOL)
FLOAT8 = (E4M3FN, E5M2, HIF8, E8M0)
FLOAT4 = (E2M1, E1M2)


def without(dtypes, *unwanted):
    return tuple(dtype for dtype in dtypes if dtype not in unwanted)


def is_raw(dtype):
    return isinstance(dtype, str)


def host_dtype(dtype):
    return U8 if is_raw(dtype) else dtype


def category(dtype):
    """0 for bool, 1 for integers and raw codes, 2 for floats, 3 for complex numbers."""
    dtype = host_dtype(dtype)
    return 0 if dtype == BOOL else 3 if dtype.is_complex else 2 if dtype.is_floating_point else 1


def widest(dtype):
    return (BOOL, I64, F64, C128)[category(dtype)]
