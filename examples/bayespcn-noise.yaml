# The noise task of BayesPCN (Yoo and Wood 2022): white noise is added to each picture, and is not clipped.
# A cue succeeds with a mean squared error of at most 0.005.
#
#     attractor data add CIFAR_FOLDER --name cifar10
#     attractor run examples/bayespcn-noise.yaml --out noise/
kind: capacity
data: cifar10
models: [linear, softmax]
counts: [128, 256, 512, 1024]
damage: {type: noise, clip: false}
levels: [0.2, 0.4, 0.8]
success: {mse: 0.005}
trials: 3
