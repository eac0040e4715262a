# An RBM on the Caltech 101 silhouettes.
# First: attractor data add caltech101_silhouettes_28_split1.mat --name silhouettes
kind: represent
name: rbm-silhouettes
data: silhouettes
model:
  type: rbm
  hidden: 500 # with 2,000, the model grows a mode that annealing cannot weigh reliably
  steps: 10
  epochs: 100
  learning_rate: 0.005
  weight_decay: 0.004
