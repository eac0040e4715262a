# The lecture's RBF SVM on all of MNIST. Bound its error with svm-mnist-bounds.yaml.
kind: classify
name: svm-mnist
data: {name: mnist}
model: {type: svm, kernel: rbf, gamma: 0.01, C: 1000}
