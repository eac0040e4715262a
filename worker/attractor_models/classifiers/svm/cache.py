"""Kernel rows cached within a fixed number of bytes."""

from functools import cached_property

import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Array, Floats, Indices, add_rows, gather, transpose


class RowCache:
    """Gives blocks of a kernel matrix and weighted sums of its rows, and caches the rows that it computes."""

    def __init__(self, gram: Gram, budget: int) -> None:
        self.gram = gram
        self.budget = budget
        self._row_bytes = len(gram) * gram.dtype.itemsize
        self._worthwhile = not gram.is_cheap and gram.kernel.type != "linear"
        self._clear()

    def _clear(self) -> None:
        self._capacity = min(len(self.gram), self.budget // self._row_bytes) if self._worthwhile else 0
        self._table: Array | None = None
        self._slot = np.full(len(self.gram), -1)  # The table's slot for each row, or -1 if it is not cached.
        self._column = np.arange(len(self.gram))
        self._owner = np.empty(0, np.int64)  # The row that each slot holds.
        self._last: tuple[Indices, Array] = self._owner, self.gram.points.host_array(0, 0)

    def has_room(self, rows: int) -> bool:
        return rows < self._capacity

    @cached_property
    def whole(self) -> Array:
        """The whole matrix, for a problem that is a single working set."""
        return self.gram.block().numpy()

    def block(self, ids: Indices) -> tuple[Indices, Array]:
        """The `ids`, perhaps reordered, and the kernel among them. Cached rows are used if that is faster."""
        gram, table, held = self.gram, self._table, self._slot[ids] >= 0
        # Gathering a value reads its whole cache line of sixteen, so it can cost more than computing it.
        if table is None or gram.points.cost < tuning.SVM_GATHER_BYTES * min(len(gram) / len(ids), 16):
            return ids, gram.take(ids).block().numpy()
        last_ids, last_block = self._last
        place = np.full(len(gram), -1)
        place[last_ids] = np.arange(len(last_ids))
        # The rows marked `apart` go last, and the square among them does not come from the table. If all rows
        # are cached, they are the rows shared with the previous block, from which the square is copied
        # faster. Otherwise they are the uncached rows, and it is computed.
        apart = place[ids] >= 0 if held.all() else ~held
        count, others, ids = int((~apart).sum()), ids[apart], np.concatenate([ids[~apart], ids[apart]])
        block, slots = gram.points.host_array(len(ids), len(ids)), self._slot[ids[:count]]
        columns = self._column[ids]
        parallel_map(lambda rows: gather(table, slots[rows], columns, block[rows], 0), shares(count, 128))
        transpose(block[:count, count:], block[count:, :count])
        if held.all():
            gather(last_block, place[others], place[others], block[count:], count)
        else:
            block[count:, count:] = gram.take(others).block().numpy()
        self._last = ids, block
        return ids, block

    def expect(self, rows: int) -> None:
        """Take note that about `rows` rows will be needed in all, and perhaps fill the whole cache now.

        Filling it can use symmetry, which may be cheaper than computing the needed rows one by one. Early
        estimates run high, so they are ignored until some of the rows are cached.
        """
        size, used, table = len(self.gram), len(self._owner), self._table
        if (
            table is None
            or not self.gram.is_expensive
            or self._capacity < size
            or not size * tuning.SVM_EXPECT_FROM < used < size
        ):
            return
        if (rows - used) * size < tuning.SVM_MIRRORED_COST * (size - used) ** 2:
            return
        missing = np.flatnonzero(self._slot < 0)
        # Once the columns are in the order of the slots, the missing values form one square.
        self._owner = order = np.concatenate([self._owner, missing])
        self._slot = self._column = np.argsort(order)

        def reorder(band: slice) -> None:
            gather(table[band].copy(), np.arange(band.stop - band.start), order, table[band], 0)
            transpose(table[band, used:], table[used:, band])

        parallel_map(reorder, slices(used, 128))
        self.gram.take(missing).fill_by_symmetry(table, used)

    def part(self, ids: Indices) -> "RowCache":
        """A cache for the submatrix at `ids`, in the same budget. This one is emptied if room is short."""
        spare = self.budget - len(self._owner) * self._row_bytes
        if spare < min(len(ids) ** 2 * self.gram.dtype.itemsize, self.budget // 2):
            self._clear()
            spare = self.budget
        return RowCache(self.gram.take(ids), spare)

    def add_rows(self, ids: Indices, weights: Floats, total: Floats, wanted: Array) -> None:
        """total += weights @ K[ids]. `wanted` marks the rows that are likely to be asked for again."""
        gram = self.gram
        if not self._capacity:
            gram.add_rows(gram.points.take(ids), weights, total)
            return
        if self._table is None:
            self._table = gram.points.host_array(self._capacity, len(gram))
        table, held = self._table, self._slot[ids] >= 0
        slots, held_weights, sums = self._slot[ids[held]], weights[held], np.zeros(len(gram))
        parallel_map(
            lambda share: add_rows(table, slots, held_weights, share.start, sums[share]),
            gram.shares(len(gram), len(slots) // 4),
        )
        total += sums[self._column]
        missing = np.flatnonzero(~held)
        missing = missing[np.argsort(~wanted[ids[missing]], kind="stable")]
        slots = self._admit(ids[missing], wanted)
        cached, passing = missing[: len(slots)], missing[len(slots) :]
        gram.add_rows(gram.points.take(ids[cached]), weights[cached], total, (table, slots))
        gram.add_rows(gram.points.take(ids[passing]), weights[passing], total)

    def _admit(self, ids: Indices, wanted: Array) -> Indices:
        """Slots for as many of `ids` as fit: unused ones, then those of unwanted rows.

        A wanted row is never evicted. The solver visits rows in cycles, on which evicting the oldest would
        miss every time.
        """
        used, unwanted = len(self._owner), np.flatnonzero(~wanted[self._owner])
        # Fresh memory is slow to touch, so a large table grows only for wanted rows that find no other room.
        cheap = min(len(ids), tuning.SVM_FREE_CACHE_BYTES // self._row_bytes - used)
        growth = max(cheap, int(wanted[ids].sum()) - len(unwanted), 0)
        slots = np.arange(used, min(used + growth, self._capacity))
        reused = unwanted[: len(ids) - len(slots)]
        self._slot[self._owner[reused]] = -1
        self._owner = np.concatenate([self._owner, slots])
        slots = np.concatenate([slots, reused])
        self._owner[slots] = ids[: len(slots)]
        self._slot[ids[: len(slots)]] = slots
        return slots
