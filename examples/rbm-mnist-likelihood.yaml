# The test log-likelihood of the model that rbm-mnist.yaml saves. Run that first.
kind: bound
bound:
  type: likelihood
  model: rbm-mnist
  data: {name: mnist, binarize: sample}
  temperatures: 30000
