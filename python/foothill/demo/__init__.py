"""What `foothill demo` runs once the environment is set up."""

import ctypes

from foothill.environment import LIBRARIES

# This gives PyTorch's MKL its fastest code on AMD's processors too, but only if it is loaded first.
ctypes.CDLL(str(LIBRARIES / "libfoothill_mkl_vendor.so"), ctypes.RTLD_GLOBAL)
