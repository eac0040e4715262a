# An RBM on the Caltech 101 silhouettes.
# First: attractor data add caltech101_silhouettes_28_split1.mat --name silhouettes
kind: represent
name: rbm-silhouettes
data: silhouettes
model:
  type: rbm
  hidden: 1500 # many units under a strong penalty do better than few under a weak one
  steps: 10
  epochs: 70
  learning_rate: 0.005
  weight_decay: 0.008
