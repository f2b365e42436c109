"""Compiles triton-ascend's Linalg for the host, with the MLIR and LLVM that its wheel carries."""
