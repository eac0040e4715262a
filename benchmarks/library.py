"""The estimators on small inputs, where the time goes to overheads: fit plus answer, once warm."""

import time
import warnings

import numpy as np
from sklearn import decomposition, linear_model, neighbors, neural_network, svm
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_classification
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from benchmarks.harness import Comparison

SECONDS = 1.0  # For each comparison, though each side runs at least three times.


def sets():
    """Each as training rows, test rows and their labels."""
    made = make_classification(2000, 20, n_informative=10, n_classes=3, random_state=0)
    for name, (x, y) in {
        "iris": load_iris(return_X_y=True),
        "breast cancer": load_breast_cancer(return_X_y=True),
        "digits": load_digits(return_X_y=True),
        "synthetic": made,
    }.items():
        x = x / 16 if name == "digits" else scale(x)
        yield f"{name} ({len(x):,} x {x.shape[1]})", train_test_split(x, y, stratify=y, random_state=0)


def compared(work, ours, peer, target, quality):
    """The two take turns, so that both see the same machine. Each time is a median."""
    seconds = [], []
    with warnings.catch_warnings(action="ignore"):
        answers, end = (ours(), peer()), time.perf_counter() + SECONDS
        while len(seconds[0]) < 3 or time.perf_counter() < end:
            for side, times in zip((ours, peer), seconds, strict=True):
                start = time.perf_counter()
                side()
                times.append(time.perf_counter() - start)
    mine, theirs = map(np.median, seconds)
    return Comparison(
        work, mine, "scikit-learn", theirs, target, "{:.3g} against {:.3g}".format(*map(quality, answers))
    )


def classified(name, ours, peer, target=1):
    for data, (x, new, y, truth) in sets():
        sides = (lambda make=make, x=x, y=y, new=new: make().fit(x, y).predict(new) for make in (ours, peer))
        yield compared(f"{name}, {data}", *sides, target, lambda said, truth=truth: (said == truth).mean())


def classifiers(_):
    """The quality is the accuracy."""
    from attractor_models import KNN, SVM, Exemplar, Perceptron

    yield from classified("`SVM`", SVM, svm.SVC, 2)
    yield from classified("Linear `SVM`", lambda: SVM(kernel="linear"), lambda: svm.SVC(kernel="linear"), 2)
    yield from classified("`KNN`", KNN, neighbors.KNeighborsClassifier)
    yield from classified("`Exemplar`", Exemplar, lambda: neighbors.KNeighborsClassifier(1))
    yield from classified("`Perceptron`", Perceptron, linear_model.Perceptron)


def networks(_):
    """Both sides have the same layers, batches and epochs."""
    from attractor_models import MLP, RBM

    shared = {"activation": "relu", "batch_size": 100}
    yield from classified(
        "`MLP`, 100 units, 50 epochs",
        lambda: MLP(layers=[100], epochs=50, validation=0, **shared),
        lambda: neural_network.MLPClassifier(
            [100], max_iter=50, n_iter_no_change=50, learning_rate_init=0.01, random_state=0, **shared
        ),
    )
    for rows in 150, 1797:
        bits = (load_digits().data[:rows] > 8).astype(np.float32)

        def error(codes, bits=bits):
            """Of the best linear decoder."""
            return 1 - linear_model.Ridge().fit(codes, bits).score(codes, bits)

        ours = RBM(hidden=64, epochs=50, steps=1, batch_size=100)
        peer = neural_network.BernoulliRBM(64, n_iter=50, batch_size=100, random_state=0)
        sides = (lambda each=each, bits=bits: each.fit(bits).transform(bits) for each in (ours, peer))
        yield compared(f"`RBM`, PCD-1, 64 units, 50 epochs, digits ({rows:,} x 64)", *sides, 1, error)


def encoders_and_memories(_):
    """The quality is the variance of the codes, or the share of cues that are recalled."""
    from attractor_models import PCA, Nearest

    for data, (x, new, _, _) in sets():
        count = min(10, x.shape[1] // 2)
        sides = (
            lambda make=make, x=x, new=new, count=count: make(count).fit(x).transform(new)
            for make in (lambda k: PCA(components=k), decomposition.PCA)
        )
        yield compared(f"`PCA`, {data}", *sides, 1, lambda codes: codes.var(0).sum())
    for data, (x, _, _, _) in sets():
        cues = x[:100] + np.random.default_rng(0).normal(0, 0.05, x[:100].shape)

        def peer(x=x, cues=cues):
            return x[
                neighbors.NearestNeighbors(n_neighbors=1).fit(x).kneighbors(cues, return_distance=False)[:, 0]
            ]

        def ours(x=x, cues=cues):
            return Nearest().fit(x).recall(cues)

        yield compared(
            f"`Nearest`, {data}",
            ours,
            peer,
            1,
            lambda found, x=x: np.isclose(found, x[:100], atol=1e-5).all(1).mean(),
        )


CASES = [classifiers, networks, encoders_and_memories]
