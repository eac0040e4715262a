"""One file or folder a model: tensors in, tensors out."""
