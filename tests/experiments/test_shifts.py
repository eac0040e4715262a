"""Scans of symbols that lie a little off the stored ones."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import attractor

LETTERS = "BEFPR8"


def letter(text, at=(48, 48)):
    picture = Image.new("RGB", (96, 96), "white")
    ImageDraw.Draw(picture).text(at, text, "black", ImageFont.load_default(80), anchor="mm")
    return picture


@pytest.mark.parametrize("unknown", [None, "red"])
def test_a_shifted_scan_is_restored_and_a_stranger_is_not(lab, tmp_path, unknown):
    (clean := tmp_path / "clean").mkdir()
    (scans := tmp_path / "scans").mkdir()
    for text in LETTERS:
        letter(text).save(clean / f"{text}.png")
    for text in LETTERS + "X":
        scan = letter(text, (52, 45))
        if unknown:
            scan.paste("red", (20, 20, 40, 30))
        scan.save(scans / f"{text}.png")
    job = lab.run({"kind": "recall", "data": lab.datasets.add(clean, name="letters").id})
    with pytest.warns(attractor.DataWarning, match="No stored pattern matches 1 cue"):
        restored = lab.models.get(job.result.model).recall(scans, unknown=unknown)
    assert restored.table.column("match") == [f"{text}.png" for text in sorted(LETTERS)] + ["no match"]
    assert np.array_equal(restored[:-1], job.array("stored"))
    assert "moved by a few pixels" in " ".join(restored.notes)
