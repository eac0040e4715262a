# The masking task of BayesPCN (Yoo and Wood 2022): the right quarter, half or three quarters of each picture
# is hidden, and the rest is held. A cue succeeds with a mean squared error of at most 0.005.
#
#     attractor data add CIFAR_FOLDER --name cifar10
#     attractor run examples/bayespcn-mask.yaml --out masks/
#
# For the dropout task, add `--set damage=erase`.
kind: capacity
data: cifar10
models: [linear, softmax]
counts: [128, 256, 512, 1024]
damage: {type: mask, side: right}
levels: [0.25, 0.5, 0.75]
success: {mse: 0.005}
trials: 3
