"""What the name of a folder, a file or an array says about its part in a data set."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import Reader

Load = Callable[[str], Array]

_MOST_EXAMINED = 16  # The most arrays of one file that are opened to see their shapes.
_SPLITS = {
    "train": "train|training|trn|tr",
    "validation": "validation|validate|valid|val|va|dev|eval",
    "test": "test|testing|tst|te|t10k",
}
# In order of preference, where a file has several.
_ROWS = ("x", "", "images", "image", "imgs", "img", "data", "features", "fea", "inputs", "patterns")
_LABELS = ("y", "labels", "label", "target", "targets", "gnd", "class", "classes")
_FILLERS = ("set", "dataset", "split")
_ATTACHED = "|".join(word for word in (*_ROWS, *_LABELS, *_FILLERS) if word)
_ANY_SPLIT = "|".join(f"(?P<{split}>{words})" for split, words in _SPLITS.items())
_SPLIT_WORD = re.compile(f"({_ATTACHED})?(?:{_ANY_SPLIT})({_ATTACHED})?")


class Name(NamedTuple):
    """`X_train`, `trainX` and `Xtr` all have the split `train` and the rest `x`."""

    split: str | None
    rest: str

    @classmethod
    def of(cls, text: str) -> "Name":
        splits, rest = [], []
        words = re.findall(r"t10k|[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
        for word in words:
            found = _SPLIT_WORD.fullmatch(word)
            # Two letters alone are too little to go by: `tr` and `te` are also languages.
            if found and (len(word) > 2 or len(words) > 1):
                splits += [split for split in _SPLITS if found[split]]
                rest += [found[1], found.groups()[-1]]
            elif prefixed := re.fullmatch(r"(train|test)(?:ing)?(.+)", word):
                splits.append(prefixed[1])
                rest.append(prefixed[2])
            else:
                rest.append(word)
        split = splits[0] if len(set(splits)) == 1 else None
        return cls(split, " ".join(word for word in rest if word and word not in _FILLERS))

    @property
    def is_labels(self) -> bool:
        return bool(re.search(r"label|\by\b|\btargets?\b", self.rest))

    @property
    def subject(self) -> list[str]:
        """The words other than the split and generic terms. `train_images` and `test1` have none."""
        return [word for word in self.rest.split() if word not in _ROWS and not word.isdecimal()]


def tested_split(splits: Collection[str | None], name: str, reader: Reader) -> str | None:
    """Which of the named splits gives the test rows."""
    if wanted := reader.options.test_split:
        if wanted not in splits:
            raise InvalidInput(f"{name!r} has no {wanted} split. Leave this out.", field="test_split")
        return wanted
    return next((split for split in ("test", "validation") if split in splits), None)


def note_unused(splits: Collection[str | None], tested: str | None, name: str, reader: Reader) -> None:
    if {"test", "validation"} <= set(splits) and not reader.like:
        unused = "validation" if tested == "test" else "test"
        reader.note(
            f"The {unused} split of {name!r} is not used. Set `test_split` to choose which split is tested "
            "on."
        )


def of_arrays(
    keys: Collection[str], load: Load, name: str, reader: Reader, *, is_matlab: bool
) -> dict[str, str]:
    """For each role, the name of its array. The options decide first, then the names, then the shapes."""
    if len(keys) == 1:
        return {"file": next(iter(keys))}
    names = {key: Name.of(key) for key in keys}
    rows = {split: key for split in (None, *_SPLITS) if (key := _best(names, split, _ROWS))}
    labels = {split: key for split in (None, *_SPLITS) if (key := _best(names, split, _LABELS))}
    if (label := reader.options.label) and label in keys:
        labels = _like(label, names)
    others = {key: each for key, each in names.items() if key not in labels.values()}
    if wanted := reader.options.array:
        if wanted not in keys:
            raise InvalidInput(f"{name!r} has no such array. It holds {some(keys, 20)}.", field="array")
        rows = _like(wanted, names)
    if not rows and len({each.rest for each in others.values()}) == 1:  # As `train_spikes`, `test_spikes`.
        rows = {each.split: key for key, each in others.items()}
    if not rows and "weights" not in keys and (rows := _by_shape(others, load, _is_matrix)):
        reader.note(f"The rows are {some(rows.values())}, since no other array of {name!r} is a matrix.")
    trained = next((split for split in ("train", None, *rows) if split in rows), "")
    if not rows or (trained not in ("train", None) and len(rows) > 1):
        model = " For a model's weights, use `attractor models add`." if "weights" in keys else ""
        raise InvalidInput(
            f"{name!r} holds the arrays {some(keys)}, and it is unclear which of them holds the rows. Name "
            f"it in `array`, or save the arrays as `x`, `y`, `test_x` and `test_y`.{model}"
        )
    if not (labels or label or (reader.like and not reader.like.classes)):
        rest = {key: each for key, each in others.items() if key not in rows.values()}
        shapes = [load(key).shape for key in rows.values()] if rest else []
        counts = {shape[axis] for shape in shapes if shape for axis in ((0, -1) if is_matlab else (0,))}
        if labels := _by_shape(rest, load, partial(_could_label, counts=counts)):
            reader.note(
                f"The labels are {some(labels.values())}, since no other array of {name!r} gives each row a "
                "class. Set `label` to another array's name, or to `none`, to change that."
            )
    held_out = set(rows) - {trained, None}
    tested = tested_split(held_out, name, reader)
    note_unused(held_out, tested, name, reader)
    roles = {"file": rows[trained], "labels": labels.get(trained) or labels.get(None) or labels.get("train")}
    if tested:
        roles |= {"test": rows[tested], "test_labels": labels.get(tested)}
    elif unread := [key for key in keys if names[key].split not in (None, trained, "train")]:
        reader.warn(
            f"{name!r} has {some(unread)}, but no array of test rows, so all of {rows[trained]!r} are "
            "training rows. Save the test rows apart, as `test_x`."
        )
    return {role: key for role, key in roles.items() if key}


def _like(key: str, names: dict[str, Name]) -> dict[str | None, str]:
    """Finds this array's counterpart in each split, such as `test_spikes` for `train_spikes`."""
    return {each.split: other for other, each in names.items() if each.rest == names[key].rest} | {
        names[key].split: key
    }


def _by_shape(names: dict[str, Name], load: Load, fits: Callable[[Array], bool]) -> dict[str | None, str]:
    """Finds the one array of each split that `fits`. It finds nothing if two arrays of one split fit."""
    found = [key for key in names if fits(load(key))] if len(names) <= _MOST_EXAMINED else []
    by_split = {names[key].split: key for key in found}
    return by_split if len(by_split) == len(found) else {}


def _is_matrix(array: Array) -> bool:
    return array.dtype.kind in "biuf" and sum(side > 1 for side in array.shape) > 1


def _could_label(array: Array, counts: set[int]) -> bool:
    """Whether it has a word or a whole number for each row, and its values repeat as classes do."""
    is_vector = array.size > 1 and array.size in array.shape
    if not (is_vector and array.dtype.kind in "biufUS" and array.size in counts):
        return False
    is_whole = array.dtype.kind != "f" or bool((array == array.round()).all())
    return is_whole and 1 < len(np.unique(array)) <= array.size / 2


def _best(names: dict[str, Name], split: str | None, words: Iterable[str]) -> str | None:
    """A structure's field goes by its last word: `mnist.train.images` is `images`."""
    rests = {Name.of(key.rpartition(".")[2]).rest: key for key, name in names.items() if name.split == split}
    return next((rests[word] for word in words if word in rests), None)


def of_files(paths: list[str], name: str, reader: Reader) -> dict[str, str]:
    """For each role, the path of the file that has it, as in a folder of MNIST's four files."""
    if len(paths) == 1:
        return {"file": paths[0]}
    names = [Name.of(path.rpartition("/")[2]) for path in paths]
    keys = [(own.split or outer, own.is_labels) for own, outer in zip(names, of_folders(paths), strict=True)]
    # Beside named splits, another table is neither of them: a sample of answers, for example.
    others = (None, False) if {("train", False), ("test", False)} <= set(keys) else None
    used = [(key, path) for key, path in zip(keys, paths, strict=True) if key != others]
    found = {(split or "train", is_labels): path for (split, is_labels), path in used}
    if len(found) < len(used) or ("train", False) not in found:
        raise InvalidInput(
            f"{name!r} holds several data files: {some(paths)}. Add one of them, with `labels` and `test`."
        )
    splits = {split for split, is_labels in found if not is_labels}
    tested = tested_split(splits, name, reader) or "test"
    note_unused(splits, tested, name, reader)
    wanted = {"file": ("train", False), "labels": ("train", True)}
    wanted |= {"test": (tested, False), "test_labels": (tested, True)}
    roles = {role: found[key] for role, key in wanted.items() if key in found}
    listed = ", ".join(f"{path!r} is `{role}`" for role, path in roles.items())
    reader.note(f"The files were told apart by their names: {listed}.")
    return roles


def of_folders(paths: list[str]) -> list[str | None]:
    """Each file's split, from the outermost level at which folders name a training split and another.

    So `train` among `car` and `test tube` is a class, and so it is within the split `test`.
    """
    folders = [tuple(path.split("/")[:-1]) for path in paths]
    distinct = set(folders)
    for depth in range(min(max(map(len, distinct), default=0), 16)):
        names = {each[depth]: Name.of(each[depth]) for each in distinct if len(each) > depth}
        trained = [name.subject for name in names.values() if name.split == "train"][:16]
        splits = {text: name.split for text, name in names.items() if name.subject in trained}
        if len(set(splits.values()) - {None}) > 1:
            return [splits.get(each[depth]) if len(each) > depth else None for each in folders]
    return [None] * len(paths)
