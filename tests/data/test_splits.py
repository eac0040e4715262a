"""Which rows stay together, and which are held out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attractor import InvalidInput
from attractor_models.search.fingerprints import first_equal
from attractor_worker.data.copies import count_leaked, originals
from attractor_worker.data.rows import Rows
from attractor_worker.data.splits import hold_out, make_folds, units_of
from tests.data.files import as_csv, as_picture, read, write
from tests.data.tables import patients, titanic


def categories(rows, columns, levels, seed=0):
    return np.random.default_rng(seed).integers(0, levels, (rows, columns))


def one_hot(x):
    return pd.get_dummies(pd.DataFrame(x).astype(str)).to_numpy()


def measurements(rows, columns=4):
    return np.random.default_rng(0).normal(size=(rows, columns)).round(3)


TITANIC = titanic().drop(columns="survived").apply(lambda column: pd.factorize(column)[0]).to_numpy()
BY_CHANCE = {
    "titanic": TITANIC,
    "titanic, one-hot": one_hot(TITANIC),
    "one column": categories(300, 1, 12),
    "one category, one-hot": one_hot(categories(800, 1, 12)),
    "as many rows as cells": categories(729, 6, 3),
    "the same, one-hot": one_hot(categories(729, 6, 3)),
    "few repeats": categories(1000, 8, 3),
    "an even design": np.repeat(np.unique(categories(200, 2, 4), axis=0), 50, 0),
    "answers that depend on each other": np.clip(
        categories(3000, 1, 3) + measurements(3000, 10) / 2, -1, 3
    ).round()
    + 0,
    "mostly zeros": np.concatenate([measurements(300), np.zeros((200, 4))]),
}
COPIED = {
    "measurements": (measurements(200), 200, 3),
    "a few of them": (measurements(500), 10, 1),
    "a switch and a measurement": (np.c_[categories(200, 1, 2), measurements(200, 1) * np.pi], 200, 4),
    "many categories": (categories(400, 12, 4), 100, 1),
    "sparse categories": (categories(300, 8, 3), 200, 1),
    "a table written twice": (categories(729, 6, 3), 729, 1),
    "a few pictures": (categories(6, 64, 256).astype("u1"), 6, 40),
}


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "f8"])
@pytest.mark.parametrize("width", [3, 4])
def test_equal_rows_are_found_and_no_others(dtype, width):
    x = np.random.default_rng(0).choice([-1, 1, 2], (60, width)).astype(dtype)  # many differ only in signs
    rows = x.tolist()
    assert first_equal(x).tolist() == [rows.index(row) for row in rows]


@pytest.mark.parametrize("table", BY_CHANCE)
def test_equal_rows_that_chance_explains_are_not_copies(table):
    x = np.random.default_rng(1).permutation(BY_CHANCE[table])
    assert len(np.unique(x, axis=0)) < len(x)
    assert originals(x).tolist() == list(range(len(x)))
    assert count_leaked(x[100:], None, x[:100], None) == 0


@pytest.mark.parametrize("table", COPIED)
def test_copies_that_chance_cannot_explain_are_found(table):
    x, copied, times = COPIED[table]
    whole = np.concatenate([x, *[x[:copied]] * times])
    found = originals(whole)
    assert (whole[found] == whole).all()
    assert len(np.unique(found)) <= len(x)


def test_test_rows_that_are_copies_are_counted_in_any_number_type():
    x = categories(80, 30, 200).astype("u1")
    assert count_leaked(x[:60], None, x[50:].astype("f4"), None) == 10


def test_a_rare_class_that_was_copied_stays_together_in_a_table_that_repeats_by_chance():
    common, rare = categories(1500, 7, 3), categories(40, 7, 3, seed=1)
    x = np.concatenate([common, rare[np.random.default_rng(0).integers(0, 40, 1500)]])
    found = originals(x, np.arange(3000) // 1500)
    assert found[:1500].tolist() == list(range(1500))
    assert len(np.unique(found[1500:])) == len(np.unique(x[1500:], axis=0))


def test_so_does_one_in_a_table_of_few_possible_rows():
    common, rare = categories(600, 8, 2), categories(45, 8, 2, seed=1)
    x = np.concatenate([common, rare[np.random.default_rng(0).integers(0, 45, 600)]])
    found = originals(x, np.arange(1200) // 600)
    assert found[:600].tolist() == list(range(600))
    assert len(np.unique(found[600:])) == len(np.unique(x[600:], axis=0))


@pytest.mark.parametrize("classes", [2, 5, 12])
def test_any_rule_on_a_few_categories_leaves_its_rows_apart(classes):
    x = categories(3000, 3, 4)
    labels = np.random.default_rng(0).integers(0, classes, (4, 4, 4))[tuple(x.T)]
    assert originals(x, labels).tolist() == list(range(3000))


@given(seed=st.integers(0, 1000), subjects=st.integers(12, 40), has_groups=st.booleans())
def test_no_split_or_fold_parts_a_subject_or_copies(seed, subjects, has_groups):
    draw = np.random.default_rng(seed)
    groups = np.repeat(np.arange(subjects), draw.integers(1, 6, subjects))
    x = draw.normal(size=(len(groups), 3))
    x[-1], x[-2] = x[0], x[3]
    rows = Rows(x, groups % 3, np.arange(len(x)), groups if has_groups else None)
    is_test = hold_out(rows, units_of(rows), len(x) // 4, seed)
    folds = make_folds(rows, 4, seed)
    for train, held in (np.flatnonzero(~is_test), np.flatnonzero(is_test)), *folds:
        assert sorted([*train, *held]) == list(range(len(x)))
        assert not set(x[train, 0]) & set(x[held, 0])
        assert not (has_groups and set(groups[train]) & set(groups[held]))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(x)))
    assert set(rows.y[~is_test]) == {0, 1, 2}
    assert abs(is_test.sum() - len(x) // 4) <= np.bincount(units_of(rows)).max() / 2


def test_folds_are_stratified():
    x, y = measurements(160), np.arange(160) // 60
    folds = make_folds(Rows(np.concatenate([x, x[:30]]), np.concatenate([y, y[:30]]), np.arange(190)), 5, 0)
    assert np.ptp([np.bincount(y[held[held < 160]]) for _, held in folds], 0).max() <= 1


def sides(table, chosen, column):
    return (set(table[column].iloc[rows.index]) for rows in (chosen.train, chosen.test))


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("patient_id", int),
        ("PatientID", "P{:03}".format),
        ("Subject", int),
        ("participant", "s{}".format),
        ("id", int),
        ("patient", lambda number: 10**17 + number),
        ("scan_id", int),
        ("Tier", "Nr. {}".format),
        ("code", lambda number: 1000 + 7 * number),
    ],
)
@pytest.mark.parametrize("width", [4, 90])
def test_an_obvious_subject_column_is_used_without_being_told(name, spelling, width):
    table = patients(width=width)
    table = table.assign(patient_id=table.patient_id.map(spelling)).rename(columns={"patient_id": name})
    found = read(table.sample(frac=1, random_state=0).to_csv(index=False).encode())
    assert found.record.groups == name and name not in found.names
    assert bool(found.record.warnings) == (name in ("Tier", "code"))  # Only a guess must be confirmed.
    train, test = sides(table.sample(frac=1, random_state=0), found.select(), name)
    assert len(test) == 12 and not train & test


def test_a_subject_is_found_by_name_where_its_label_changes_and_among_many_columns():
    table = patients(width=90).assign(label=np.arange(600) % 2)
    table.insert(40, "subject", table.pop("patient_id") % 8)
    assert read(table).record.groups == "subject"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("subject", np.array(["maths", "art", "law", "music"])[np.arange(600) % 4]),
        ("store_id", np.arange(600) % 12),
        ("age", 20 + np.arange(600) // 10),
        ("NO", np.random.default_rng(0).integers(0, 200, 600)),
        ("household", 1 + np.arange(600) // 100),
        ("visits", np.arange(600) % 17),
    ],
)
def test_categories_and_counts_are_not_subjects(name, values):
    age = 20 + np.arange(600) // 10
    table = pd.DataFrame({name: values, "height": age + measurements(600)[:, 0], "label": age > 50})
    found = read(table)
    assert found.record.groups is None and found.names == [name, "height"]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_subjects_that_are_numbered_by_class_are_found_by_their_rows(noise):
    table = patients().rename(columns={"patient_id": "eartag"})
    table["eartag"] += 100 * table.label
    table["label"] ^= np.random.default_rng(0).random(600) < noise
    found = read(table)
    assert found.record.groups == "eartag" and "`groups`" in found.record.warnings[0]


def first_rows_only(table):
    return table.assign(patient_id=table.patient_id.where(table.index % 10 == 0))


@pytest.mark.parametrize(
    "form",
    [
        lambda table: first_rows_only(table).to_csv(index=False).encode(),
        lambda table: table.set_index("patient_id"),
        lambda table: table.assign(visit=table.index % 10).set_index(["patient_id", "visit"]),
        lambda table: table.set_index("patient_id").rename_axis(None),
        lambda table: table.set_index("patient_id").rename_axis(None).to_csv().encode(),
    ],
    ids=["merged cells", "an index", "two levels", "a nameless index", "the same in a file"],
)
def test_subjects_are_found_however_they_were_saved(form):
    table = patients()
    found = read(form(table))
    train, test = sides(table, found.select(), "patient_id")
    assert len(test) == 12 and not train & test
    assert found.names == list(table.filter(like="m")) and not found.record.warnings


def test_rows_without_a_subject_are_a_warning():
    table = patients()
    table["patient_id"] = table.patient_id.where(table.index >= 50)
    assert "empty in 50 rows" in read(table).record.warnings[0]


def test_groups_can_be_named_denied_or_kept_as_a_feature():
    table = patients().assign(ward=np.arange(600) // 60)
    found = read(table, groups="WARD")
    train, test = sides(table, found.select(), "ward")
    assert len(test) == 2 and not train & test and "ward" not in found.names
    assert "ward" in read(table, groups="ward", keep="ward").names
    denied = read(table, groups="none")
    assert denied.record.groups is None and "patient_id" in denied.names
    with pytest.raises(InvalidInput, match="Did you mean 'ward'"):
        read(table, groups="wart")
    with pytest.raises(InvalidInput, match="too few groups"):
        read(table.assign(ward=table.label), groups="ward").select()


@pytest.mark.parametrize("form", ["a column of the array", "a table of labels", "a table beside pictures"])
def test_arrays_and_pictures_can_have_groups(form, tmp_path):

    table = patients().iloc[::3].reset_index(drop=True)
    x, labels = table.filter(like="m").to_numpy(), table[["label", "patient_id"]]
    if form == "a column of the array":
        found = read(np.c_[x, table.patient_id], labels=table.label.to_numpy(), groups=-1)
    elif form == "a table of labels":
        found = read(x, labels=labels)
    else:
        for row, picture in enumerate(categories(200, 16, 256).astype("u1")):
            write(tmp_path / f"{row:03}.png", as_picture(picture.reshape(4, 4)))
        labels.insert(0, "file", [f"{row:03}.png" for row in range(200)])
        found = read(tmp_path, labels=labels.iloc[::-1], groups="patient_id")
    train, test = sides(table, found.select(), "patient_id")
    assert found.labels == table.label.tolist() and len(test) >= 11 and not train & test


def test_a_test_file_that_shares_subjects_is_a_warning():
    table = patients()
    assert not read(table[:400], test=table[400:]).record.warnings
    found = read(table[::2], test=table[1::2])
    assert "300 of the 300 test rows share their 'patient_id'" in found.record.warnings[0]
    assert found.select().warnings == found.record.warnings


MOMENTS = pd.Series(pd.date_range("2023-11-20", periods=100, freq="31h")).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+01:00", "%d.%m.%Y", "%d/%m/%y %H:%M"),
        *("%m/%d/%Y %I:%M %p", "%d-%b-%y", "%B %d, %Y", "%Y%m%d", "%d%m%Y", "%m%d%Y", "%s", "%Y.%j", None),
    ],
)
def test_the_latest_rows_are_tested_however_the_time_is_written(form):
    when = MOMENTS.dt.strftime(form) if form else MOMENTS
    table = pd.DataFrame(
        {"when": when.to_numpy(), "size": measurements(100)[:, 0], "label": np.arange(100) % 2}
    )
    found = read(table.to_csv(index=False).encode() if form else table, time="when")
    chosen = found.select()
    assert found.names == ["size"]
    assert sorted(chosen.test.index) == sorted(np.argsort(MOMENTS.to_numpy())[80:])
    moments = MOMENTS.to_numpy()[chosen.train.index]
    folds = make_folds(chosen.train, 3, 0)
    assert [(len(train), len(held)) for train, held in folds] == [(20, 20), (40, 20), (60, 20)]
    assert all(moments[train].max() < moments[held].min() for train, held in folds)


def test_rows_of_one_moment_are_not_parted():
    table = pd.DataFrame({"year": 2000 + np.arange(90) % 6, "size": measurements(90)[:, 0]})
    assert set(table.year[read(table, time="year").select().test.index]) == {2005}


def test_with_groups_and_time_the_subjects_that_began_last_are_tested():
    table = patients().assign(day=lambda table: table.patient_id + 10 * (np.arange(600) % 10))
    table.loc[5, "label"] = 11  # A typing error does not hide that each patient keeps one label.
    _, test = sides(table, read(table, time="day").select(), "patient_id")
    assert test == set(range(48, 60))
    table = patients().assign(visit=np.arange(600) % 10)
    train, test = sides(table, read(table, time="visit", groups="patient_id").select(), "patient_id")
    assert len(test) == 12 and not train & test


def test_with_time_alone_a_known_customer_s_next_row_is_a_fair_test():
    table = patients().assign(day=np.arange(600) % 10, label=np.arange(600) % 3)
    found = read(table, time="day")
    assert (
        set(table.day[found.select().test.index]) == {8, 9} and "name that column in `groups`" in found.notes
    )


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "02/01/2024", "03/01/2024"], "day or the month"),
        (["2024-01-02", None, "2024-01-03"], "empty in line 3"),
        (["spring", "summer", "autumn"], "not all numbers"),
    ],
)
def test_a_time_that_cannot_be_put_in_order_is_refused(cells, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        read(as_csv([["when", "size"], *([cell, 1.5] for cell in cells)]), time="when")
    assert refusal.value.field == "time"
