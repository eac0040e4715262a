# An RBM on the Caltech 101 silhouettes.
# First: attractor data add caltech101_silhouettes_28_split1.mat --name silhouettes
kind: represent
name: rbm-silhouettes
data: silhouettes
model:
  type: rbm
  hidden: 2000
  steps: 25
  epochs: 150
  learning_rate: 0.003
  weight_decay: 0.004
