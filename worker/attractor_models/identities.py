"""The identities of a memory's patterns: the tensors in a model's `extras` that have one row for each.

index          The row numbers.
row_classes    The position of each row's label among the classes.
row_names      The names of picture files.
row_ids        The user's own ids, as integers or as text.
row_lines      With `row_positions`, where each row is in the file that the first version was stored from.

A missing number is -1, and a missing text is empty.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor_models.run import Array, State


def pack_names(names: Sequence[str]) -> Array:
    """The names as a (rows, longest) uint8 array of UTF-8, since safetensors cannot store text."""
    return np.array([name.encode(errors="replace") for name in names]).view(np.uint8).reshape(len(names), -1)


def unpack_names(packed: Array) -> list[str]:
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in packed]


def texts(ids: Array) -> list[str]:
    """Ids as strings, whether they are packed names or integers."""
    return list(map(str, ids.tolist())) if ids.ndim == 1 else unpack_names(ids)


def of_ids(ids: Any, count: int) -> State:
    """The extras for a user's list of ids, which must have one for each of `count` rows."""
    if ids is None:
        return {}
    given = np.asarray(ids)
    if given.shape != (count,):
        raise InvalidInput(
            f"There are {count:,} rows and {given.size:,} ids. Give one for each.", field="ids"
        )
    is_whole = np.can_cast(given.dtype, np.int64)
    return {
        "row_ids": torch.tensor(given.astype(np.int64) if is_whole else pack_names(list(map(str, given))))
    }


def check_pairs(keys: int, targets: int) -> None:
    if keys != targets:
        message = f"There are {keys:,} rows and {targets:,} targets. Give one target for each row."
        raise InvalidInput(message, field="targets")


def repeated(extras: State, new: State) -> list[str]:
    """A warning, if some of the new rows have ids that the memory holds already."""
    if "row_ids" not in extras or "row_ids" not in new:
        return []
    both = _joined([extras["row_ids"].cpu(), new["row_ids"].cpu()], "row_ids").numpy()
    keys, count = both if both.ndim == 1 else both.view(f"S{both.shape[1]}")[:, 0], len(new["row_ids"])
    again = both[-count:][np.isin(keys[-count:], keys[np.isin(keys[:-count], keys[-count:]).nonzero()])]
    return [
        f"The memory already held {len(again):,} of the new ids, such as {text!r}, and now has both rows. To "
        "replace a row, forget it first."
        for text in texts(again[:1])
    ]


def is_for_each_row(name: str) -> bool:
    return name == "index" or name.startswith("row_")


def row_numbers(extras: State, which: Tensor) -> Tensor:
    """The row numbers of the patterns at these positions."""
    return extras["index"].to(which.device)[which] if "index" in extras else which


def ids_of(extras: State, which: Tensor) -> Array | None:
    """The user's ids for these patterns, or else their files' names, in the shape of `which`."""
    kept = extras.get("row_ids", extras.get("row_names"))
    if kept is None:
        return None
    found = kept.cpu()[which.flatten().cpu()].numpy()
    return (found if found.ndim == 1 else np.array(unpack_names(found))).reshape(which.shape)


def named(extras: State, count: int, wanted: Sequence[int | str]) -> Tensor:
    """Marks the `wanted` patterns. An integer is a row number, and a string is an id or a file's name."""
    numbers = row_numbers(extras, torch.arange(count)).numpy()
    marked = np.isin(numbers, [each for each in wanted if isinstance(each, int)])
    found: set[int | str] = set(numbers[marked].tolist())
    if words := {each for each in wanted if isinstance(each, str) and each}:
        for kept in (extras[name] for name in ("row_ids", "row_names") if name in extras):
            own = texts(kept.cpu().numpy())
            marked |= np.array([each in words for each in own])
            found |= words.intersection(own)
    if missing := [each for each in wanted if each not in found]:
        what = f"row {missing[0]}" if isinstance(missing[0], int) else f"id or file {missing[0][:200]!r}"
        raise InvalidInput(
            f"The memory holds no {what}, so nothing was forgotten. A number stands for a row, as a table of "
            "matches shows it, and a text for an id or a file's name.",
            field="forget",
        )
    return torch.from_numpy(marked)


def changed(extras: State, kept: Tensor, new: State, added: int) -> State:
    """The extras after keeping the patterns that `kept` marks, and appending `added` more.

    `new` has what is known of the added rows. Their numbers continue from the highest ever used, so the
    number of a forgotten row is not reused.
    """
    old = {"index": torch.arange(len(kept))} | {name: each.cpu() for name, each in extras.items()}
    first = int(old.get("next_row", old["index"].max() + 1))
    new = new | {"index": torch.arange(first, first + added)}
    old["next_row"], kept = torch.tensor(first + added), kept.cpu()
    for name in filter(is_for_each_row, old | new):
        parts = old[name][kept] if name in old else int(kept.sum()), new.get(name, added)
        old[name] = _joined([part for part in parts if (part if isinstance(part, int) else len(part))], name)
    return old


def _joined(parts: list[Tensor | int], name: str) -> Tensor:
    """Concatenate parts of one extra. An integer part stands for that many rows whose value is missing."""
    are_numbers = all(isinstance(part, Tensor) and part.ndim == 1 for part in parts)
    if are_numbers or name not in ("row_ids", "row_names"):
        return torch.cat([torch.full((part,), -1) if isinstance(part, int) else part for part in parts])
    packed = [
        torch.zeros(part, 1, dtype=torch.uint8)
        if isinstance(part, int)
        else torch.from_numpy(pack_names(texts(part.numpy())))
        if part.ndim == 1
        else part
        for part in parts
    ]
    longest = max(part.shape[1] for part in packed)
    return torch.cat([torch.nn.functional.pad(part, (0, longest - part.shape[1])) for part in packed])
