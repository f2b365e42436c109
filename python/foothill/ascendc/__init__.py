"""Compiles Ascend C with the host's g++."""
