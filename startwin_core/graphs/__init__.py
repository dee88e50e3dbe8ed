"""CUDA graphs' counterpart for the CPU: a function's tensor operations, recorded once and repeated without its Python.

On small tensors, the calls cost far more than the arithmetic. A graph runs the same kernels of PyTorch on buffers that
stay, so it gives the same bits. It spares the views, the allocations, autograd, and whatever nobody reads.
"""
