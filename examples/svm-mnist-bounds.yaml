# Leave-one-out bounds for the model that svm-mnist.yaml saves.
kind: bound
bound: {type: generalization, model: svm-mnist}
