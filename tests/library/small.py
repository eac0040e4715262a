"""Every estimator, at a size that trains in milliseconds."""

import attractor_models

SMALL = {
    "Hopfield": {"binarize": True},
    "Dense": {"binarize": True},
    "Softmax": {},
    "Nearest": {},
    "SVM": {},
    "KNN": {},
    "Perceptron": {},
    "MLP": {"layers": [16], "epochs": 20, "learning_rate": 0.05},
    "Exemplar": {},
    "PCA": {},
    "RBM": {"hidden": 4, "epochs": 2, "binarize": True},
    "Autoencoder": {"layers": [8, 2], "epochs": 3},
    "SignNetwork": {"layers": [8], "epochs": 3, "binarize": True},
}


def small(name, **changes):
    return getattr(attractor_models, name)(**SMALL[name] | changes)
