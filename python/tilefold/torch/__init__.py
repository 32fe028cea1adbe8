"""tilefold's operations on PyTorch's tensors."""
