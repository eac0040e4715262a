# An RBM on the mushrooms density benchmark. First: attractor data add mushrooms.npz --name mushrooms
kind: represent
name: rbm-mushrooms
data: mushrooms
model:
  type: rbm
  hidden: 256
  steps: 25 # the rows form clusters, which only long chains pass between
  epochs: 400
  whitened: true
  learning_rate: 0.006
  weight_decay: 0.0003
