# A 784-500-500-2000-10 sigmoid network that starts from three greedily trained RBMs.
kind: classify
name: mlp-mnist-pretrained
data: {name: mnist}
model:
  type: mlp
  layers: [500, 500, 2000]
  pretrain: true
  pretrain_epochs: 5
  epochs: 35
  learning_rate: 0.003
  input_dropout: 0.2
  dropout: 0.1
  label_smoothing: 0.05
  validation: 0 # the settings were chosen on training rows 50,000 to 59,999; now all rows train
