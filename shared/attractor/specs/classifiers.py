from typing import Literal

from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec


class SVM(ClassifierSpec):
    type: Literal["svm"] = "svm"


class KNN(ClassifierSpec):
    type: Literal["knn"] = "knn"


class PCA(EncoderSpec, MemorySpec):
    type: Literal["pca"] = "pca"
