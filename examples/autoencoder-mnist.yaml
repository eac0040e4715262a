# A 784-1000-500-250-30 autoencoder, as in Hinton and Salakhutdinov (2006), trained without pretraining.
kind: represent
name: autoencoder-mnist
data: {name: mnist}
model:
  type: autoencoder
  layers: [1000, 500, 250, 30]
  epochs: 50
  learning_rate: 0.0015
  weight_decay: 0.001
  validation: 0 # the settings were chosen on training rows 55,000 to 59,999; now all rows train
