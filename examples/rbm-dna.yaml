# An RBM on the dna density benchmark. First: attractor data add dna.npz --name dna
kind: represent
name: rbm-dna
data: dna
model:
  type: rbm
  hidden: 1000
  steps: 2 # its chains mix quickly
  epochs: 200
  learning_rate: 0.006
  weight_decay: 0.006
