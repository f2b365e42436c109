"""Drives Foothill through its C interface and through torch_npu. See docs/dev/adding-operators.md."""
