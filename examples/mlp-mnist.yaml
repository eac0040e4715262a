# The lecture's three sigmoid layers, 784-500-300-10.
kind: classify
name: mlp-mnist
data: {name: mnist}
model:
  type: mlp
  epochs: 30
  input_dropout: 0.2
  dropout: 0.1
  label_smoothing: 0.05
  validation: 0 # the settings were chosen on training rows 50,000 to 59,999; now all rows train
