# 300 MNIST digits from their top halves, with one symmetric matrix.
kind: recall
name: one-matrix
data: {name: mnist, rows: 300}
model: {type: hopfield, rule: denoising}
