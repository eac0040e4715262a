# The capacity experiment of Universal Hopfield Networks (Millidge et al. 2022). The lower half of each picture
# is set to zero, the memory is not told where, and it takes one step. A cue succeeds if the summed squared
# error is at most 60, as in the authors' code.
#
#     attractor data add CIFAR_FOLDER --name cifar10
#     attractor run examples/universal-hopfield.yaml --out universal/
kind: capacity
data: cifar10
models:
  - {type: softmax, similarity: euclidean, separation: max, steps: 1}
  - {type: softmax, similarity: manhattan, separation: max, steps: 1}
  - {type: softmax, similarity: cosine, separation: max, steps: 1}
  - {type: softmax, similarity: dot, separation: max, steps: 1}
counts: [2, 5, 10, 20, 50, 100, 200, 500]
damage: {type: mask, side: bottom, fraction: 0.5, fill: 0}
success: {sse: 60}
trials: 5
cued: 100
