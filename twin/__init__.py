"""The model of the paper, batched in PyTorch. Equation numbers refer to that paper."""
