"""Plumbing that knows nothing of the subject: errors, schemas, storage, kernels, tensors and random streams."""
