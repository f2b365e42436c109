"""Timing Foothill beside PyTorch's CPU back end, for `foothill demo` and the benchmarks."""
