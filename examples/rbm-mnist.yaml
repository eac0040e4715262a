# A 500-unit RBM on MNIST. Score it with rbm-mnist-likelihood.yaml.
kind: represent
name: rbm-mnist
data: {name: mnist}
model:
  type: rbm
  hidden: 500
  grey: true # every batch is a fresh sampled binarisation
  method: pcd
  whitened: false # the rate below is for the plain gradient
  averaged: 0 # these chains mix well, so a mean would only lag behind the final weights
  steps: 10
  epochs: 90
  learning_rate: 0.004
  weight_decay: 0.00005
