import os

from attractor import plugins

RULE = "from attractor_models import rule\n\n@rule\ndef outer(patterns):\n    return patterns.T @ patterns\n"


def test_packages_are_found_and_a_crash_or_a_taken_name_harms_no_other_plug_in(tmp_path, monkeypatch):
    (tmp_path / "first.py").write_text(RULE)
    (tmp_path / "crash.py").write_text("import os\nos._exit(7)")
    (tmp_path / "packaged.py").write_text(RULE)
    (info := tmp_path / "packaged-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[attractor.plugins]\nrules = packaged\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("ATTRACTOR_PLUGINS", f"{tmp_path / 'first.py'}:{tmp_path / 'crash.py'}")
    first, crash, packaged = plugins.describe()
    assert [(each.name, each.role) for each in first.offers] == [("outer", "rule")]
    assert (crash.source, crash.offers) == ("crash.py", []) and "status 7" in crash.failure
    assert packaged.failure == "first.py already offers the name 'outer'. Choose another."
