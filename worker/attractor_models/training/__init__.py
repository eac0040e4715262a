"""What models that are trained by gradient share: the loop, layers, optimizers and CUDA graphs."""
