"""From a file to answers, and the form and the playground on the way, with nothing but Chromium."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from attractor.errors import Conflict, InvalidInput
from tests.stacks import command
from tests.web.actions import (
    before_scripts,
    downloaded,
    drop,
    field,
    follow,
    job_shown,
    press,
    run_form,
    settled,
    shown,
    spec_shown,
)

pytestmark = pytest.mark.filterwarnings("ignore::attractor.DataWarning")

AXE = Path(__file__).parents[2] / ".tools/node_modules/axe-core/axe.min.js"
PHONE = {"width": 360, "height": 700}


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def write_birds(path, count=60):
    rows = [f"b{i},n{i // 3},{i % 7 + 9 * (i % 2)}.5,{'xyz'[i % 3]},{'ab'[i % 2]}" for i in range(count)]
    path.write_text("\n".join(["ring_id,nest,wing,coast,kind", *rows]))
    return path


# Data and models.


def test_columns_are_chosen_by_clicking_and_nothing_is_uploaded_twice(page, lab, http, tmp_path):
    uploads = []
    page.on("request", lambda r: r.url.endswith("/v1/datasets") and uploads.append(r.url))
    page.goto("/data")
    field(page, "file").set_input_files(write_birds(tmp_path / "nests.csv"))
    page.get_by_text("How to read it.").click()
    field(page, "label").fill("kinds")
    press(page, "Upload")
    expect(page.locator("#error-label")).to_be_visible()
    field(page, "label").fill("coast")
    press(page, "Upload")
    expect(page.locator(".roles tbody th")).to_contain_text(["ring_id", "nest", "wing", "coast", "kind"])
    first = lab.datasets.get("nests")

    for choice in ("kind is the label", "nest is the groups", "Learn from coast"):
        page.get_by_label(choice).check()
    press(page, "Read it again")
    expect(page.locator(".finding")).to_contain_text("60 rows of 2 features, in 2 classes")
    data = lab.datasets.get("nests")
    assert (first.label, data.label, data.groups, len(uploads)) == ("coast", "kind", "nest", 1)
    assert rows_of(downloaded(page, "Download as CSV"))[1] == {"wing": "10.5", "coast": "y", "kind": "b"}
    follow(page, "Recall")
    assert spec_shown(page)["data"] == {"name": "nests"}

    for each in (data, first):
        lab.datasets.delete(each.entry)
        assert http.post(f"/v1/jobs/{each.job}/reread", json={}).status_code == 404
    plain = lab.datasets.add(tmp_path / "nests.csv")
    assert http.post(f"/v1/jobs/{plain.job}/reread", json={}).status_code == 409


def test_the_sdk_and_the_command_read_a_kept_upload_again(lab, tmp_path):
    path = write_birds(tmp_path / "skuas.csv", 54)
    first = lab.datasets.add(path, drop="nest", keep_upload=True)
    second = lab.datasets.reread(first, label="kind")
    assert (first.label, second.label, second.name, second.features) == (None, "kind", "skuas", 2)
    third = json.loads(command("data", "reread", "skuas", "--label", "coast", "--json").stdout)
    assert (third["label"], [column["name"] for column in third["columns"]]) == ("coast", ["wing", "kind"])
    with pytest.raises(InvalidInput, match="kinds"):
        lab.datasets.reread("skuas", label="kinds")
    for unkept in "digits", lab.datasets.add(path, "unkept"):
        with pytest.raises(Conflict, match="keep_upload"):
            lab.datasets.reread(unkept)


def test_nothing_is_lost_by_acting_before_the_scripts_have_run(page, lab, tmp_path):
    with before_scripts(page, "/data"):
        drop(page, write_birds(tmp_path / "terns.csv", 57))
        press(page, "Upload")
        press(page, "Upload")
    expect(page.locator("h1")).to_have_text("terns")
    assert [job.name for job in lab.jobs.list(kind="import", limit=None)].count("terns") == 1

    with before_scripts(page, page.url):
        page.get_by_label("kind is the label").check()
        page.get_by_role("link", name="Represent").click()  # Without "Read it again".
    page.wait_for_url("**/new?*")
    assert spec_shown(page)["data"] == {"name": "terns"} and lab.datasets.get("terns").label == "kind"

    with before_scripts(page, "/new"):
        page.locator("#spec").fill('{"kind": "bound", "bound": "gardner", "name": "early"}')
        press(page, "Run")
    assert job_shown(page, lab).name == "early"

    page.goto("/data")
    terns = page.locator(".rows > li", has=page.get_by_role("link", name="terns", exact=True))
    expect(terns).to_contain_text("1 earlier version")


def test_a_model_s_page_predicts_as_the_sdk_does_and_shows_what_is_deleted(page, lab, tmp_path):
    data = lab.datasets.add(write_birds(tmp_path / "rings.csv"), label="kind", groups="none", drop="nest")
    jobs = [lab.run({"kind": "classify", "data": "rings", "name": "ringer", "seed": at}) for at in (0, 1)]
    (tmp_path / "new.csv").write_text("ring_id,wing,coast,kind\nq1,2.5,x,\nq2,14,z,\n")
    page.goto(f"/jobs/{jobs[1].id}")
    follow(page, "Predict…")
    expect(page.locator("#versions tbody tr")).to_have_count(2)
    drop(page, tmp_path / "new.csv")
    press(page, "Predict")
    applied = job_shown(page, lab)
    answers, said = (
        rows_of(downloaded(page, "Download as CSV")),
        lab.models.get("ringer").predict(tmp_path / "new.csv"),
    )
    assert answers == rows_of(said.job.table("predictions").to_csv().encode())
    assert [(row["ring_id"], row["prediction"]) for row in answers] == [("q1", "a"), ("q2", "b")]
    assert "score" in answers[0]

    follow(page, "ringer")
    (tmp_path / "ringer.safetensors").write_bytes(downloaded(page, "Download"))
    lab.datasets.delete(data.entry)
    jobs[1].delete()
    page.reload()
    expect(page.locator(".sources span:has(.status)")).to_have_text(
        [re.compile(r"made by:\s+deleted"), re.compile(r"data:\s+rings\s+deleted")]
    )
    lab.models.delete(jobs[1].result.model)
    page.goto(f"/jobs/{applied.id}")
    expect(page.locator(".sources")).to_contain_text("deleted")
    assert page.locator('a[href*="/models/"]').count() == 0
    page.goto(f"/new?from={jobs[0].id}")
    expect(field(page, "data.name").locator(":checked")).to_have_text("rings (deleted)")

    page.goto("/models")
    field(page, "file").set_input_files(tmp_path / "ringer.safetensors")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("ringer")


def test_marked_pictures_are_restored_beside_the_originals(page, lab, tmp_path):
    icons = 255 * np.random.default_rng(3).integers(0, 2, (12, 12, 12), np.uint8)
    lab.run(
        {"kind": "recall", "data": lab.datasets.add(icons, "icons").id, "name": "icons", "explain": False}
    )
    marked = np.repeat(icons[..., None], 3, 3)
    marked[:, 7:] = (255, 0, 0)
    paths = [tmp_path / f"icon {at:02}.png" for at in range(12)]
    for picture, path in zip(marked, paths, strict=True):
        Image.fromarray(picture).save(path)
    page.goto("/models/icons")
    field(page, "file").set_input_files(paths)
    field(page, "unknown").fill("red")
    press(page, "Restore")
    job = job_shown(page, lab)
    cues, recalled = json.loads(job.figure("recall", "json"))["strips"]
    assert cues["captions"] == [path.stem for path in paths] and len(recalled["captions"]) == 12
    with zipfile.ZipFile(io.BytesIO(downloaded(page, "Download the pictures"))) as archive:
        restored = [np.array(Image.open(archive.open(path.name))) for path in paths]
    np.testing.assert_array_equal(restored, icons)


# The form.

WHOLE, REAL = {"type": "integer"}, {"type": "number"}
COUNT_OR_LIST = [WHOLE, {"type": "array", "itemArms": [WHOLE]}]
REALS = [{"type": "array", "itemArms": [REAL]}]
TYPED = [  # None is a question.
    *((text, [WHOLE], 1797) for text in ("1797", "1,797", "1.797", "1 797", "1_797")),
    *((text, [REAL], 0.25) for text in ("0.25", "0,25", ".25", "25%", "2.5e-1", "0,250")),
    ("\N{MINUS SIGN}3", [REAL], -3),
    ("1,234.5", [REAL], 1234.5),
    ("1,797", [REAL], None),
    ("9007199254740993", [WHOLE], None),
    *((text, COUNT_OR_LIST, None) for text in ("1,797", "60 000", "100,200")),
    *((text, COUNT_OR_LIST, [3, 14, 15]) for text in ("3,14,15", "3, 14,15", "3 14 15", "[3, 14, 15]")),
    ("1,000, 2,000", COUNT_OR_LIST, [1000, 2000]),
    ("0,5", REALS, None),
    *((text, REALS, [0.5, 1.5]) for text in ("0,5; 1,5", "0.5,1.5", "50%, 150%")),
]


def test_numbers_are_read_as_people_type_them_or_questioned(page):
    page.goto("/new")
    read = page.evaluate(
        "all => import('/static/typed.js').then(({ parse }) => all.map(each => parse(...each)))",
        [(text, arms) for text, arms, _ in TYPED],
    )
    for (text, _, meant), found in zip(TYPED, read, strict=True):
        assert (None if "question" in found else found["value"]) == meant, text
    field(page, "data.rows").fill("1,797")
    page.reload()
    press(page, "Run")
    expect(page.locator('[id="error-data.rows"]')).to_contain_text("Type 1797 or 1, 797")


def test_the_form_keeps_what_was_set_and_runs_what_it_shows(page, lab):
    page.goto("/new")
    field(page, "model.rule").select_option("hebb")
    page.get_by_text("More: classes").click()
    field(page, "data.classes").fill("1, 7")
    field(page, "").select_option("classify")
    assert spec_shown(page)["data"] == {"classes": [1, 7]}
    field(page, "").select_option("recall")
    assert spec_shown(page)["data"] == {"rows": 10, "classes": [1, 7]}
    expect(field(page, "model.rule")).to_have_value("hebb")

    field(page, "model").select_option("dense")
    field(page, "model.degree").fill("5")
    expect(field(page, "model.energy")).to_have_value("polynomial")
    field(page, "model.energy").select_option("exponential")
    typed = spec_shown(page)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    before = len(lab.jobs.list(kind="recall", limit=None))
    page.route("**/v1/jobs", lose_the_answer, times=1)
    press(page, "Run")
    expect(page.locator("[data-refusal]")).to_contain_text("not answering")
    page.reload()
    assert run_form(page, lab).wait().spec["model"]["energy"] == "exponential"
    assert len(lab.jobs.list(kind="recall", limit=None)) == before + 1
    page.go_back()
    expect(field(page, "model.degree")).to_have_value("5")
    assert spec_shown(page) == typed
    page.goto("/new")
    expect(field(page, "model")).to_have_value("hopfield")


def test_a_job_becomes_a_sweep_whose_children_can_be_told_apart(page, lab, projection):
    page.goto(f"/jobs/{projection.id}")
    follow(page, "Sweep")
    names, values = page.get_by_label("grid: field"), page.get_by_label("grid: values")
    for row, (name, text) in enumerate({"seed": "0", "damage.fraction": "25%, 2"}.items()):
        names.nth(row).select_option(name)
        values.nth(row).fill(text)
    expect(names.nth(2).locator('[value="seed"]')).to_have_count(0)
    press(page, "Run")
    expect(values.nth(1)).to_have_attribute("aria-invalid", "true")
    values.nth(1).fill("25%, 0.5")
    sweep = run_form(page, lab).wait()
    assert sweep.spec["grid"] == {"seed": [0], "damage.fraction": [0.25, 0.5]}

    expect(page.locator("#table-jobs").get_by_role("link")).to_have_count(2)
    follow(page, "Its jobs")
    page.get_by_label(re.compile("Compare .*damage.fraction = 0.25")).check()
    page.goto("/")
    page.locator(f"#job-{sweep.id} input").check()
    expect(page.locator("#ticks")).to_have_text("2 ticked, 1 not on this page")
    press(page, "Compare")
    expect(page.locator("h1")).to_have_text("Comparison of 2 jobs")


# The playground.


def draw(page, *points):
    """A stroke through points that are given as shares of the sheet."""
    page.locator("#cue").scroll_into_view_if_needed()
    box = page.locator("#cue").bounding_box()
    for at, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not at:
            page.mouse.down()
    page.mouse.up()


def test_one_click_gives_two_rules_that_a_class_can_break(page, lab):
    page.goto("/playground")
    press(page, "Hebb's rule beside the projection rule")
    expect(page.locator(".answer h2")).to_have_text(
        ["Hebb's rule on ten digits", "Projection rule on ten digits"]
    )
    expect(page.locator(".caption")).to_have_text(["filled from row 254 (class 9)", "row 646 (class 0)"])

    press(page, "Draw on a finer sheet")
    for label, stroke in (1, [(0.5, 0.05), (0.5, 0.95)]), (7, [(0.55, 0.1), (0.9, 0.1), (0.68, 0.6)]):
        press(page, "Clear")
        draw(page, *stroke)
        settled(page, 2)
        expect(page.locator(".caption").last).to_contain_text(f"(class {label})")

    press(page, "Picture 646")
    press(page, "Mask the bottom")
    settled(page, 2)
    jobs = [job.id for job in lab.jobs.list(kind="apply")]
    press(page, "Forget it")
    expect(page.locator("#changed")).to_contain_text("holds 9")
    expect(page.locator("#examples button")).to_have_count(9)
    expect(page.locator(".caption")).to_have_text(["spurious state", "row 646 (class 0)"])
    page.get_by_role("link", name="Why?").first.click()
    expect(page.locator(":target")).to_contain_text("never stored")
    press(page, "Clear")
    draw(page, (0.05, 0.05), (0.95, 0.95), (0.95, 0.05), (0.05, 0.95))
    press(page, "Store the cue")
    expect(page.locator("#changed")).to_contain_text("holds 10")
    expect(page.locator(".caption").last).to_have_text(re.compile(r"^row \d+$"))
    press(page, "Store 5 more from the data")
    expect(page.locator(".pane > small")).to_contain_text(["15 stored"] * 2)
    assert lab.models.get("Projection rule on ten digits").rows == 10
    settled(page, 2)
    assert [job.id for job in lab.jobs.list(kind="apply")] == jobs


def test_a_sequence_is_replayed_and_a_key_recalls_its_target(page, lab):
    digits = lab.datasets.get("digits").arrays()["x"][:6]
    targets = np.kron(np.eye(6, dtype=np.uint8), np.full(20, 255, np.uint8)).reshape(6, 12, 10)
    data = lab.datasets.add(digits, "keyed", targets=targets)
    film, album = (
        lab.run({"kind": "recall", "data": data.id, "model": "dense", "association": association})
        for association in ("sequence", "pairs")
    )
    page.goto(f"/playground?model={film.result.model}&beside={album.result.model}")
    press(page, "Picture 2")
    expect(page.locator(".caption")).to_have_text(["3 steps from row 2", "target of row 2"])
    settled(page, 2)
    assert shown(page.locator(".answer canvas").last) == (targets[2].ravel() > 0).tolist()
    for key, element in ("End", 5), ("ArrowLeft", 4):
        page.get_by_label("Step", exact=True).press(key)
        assert shown(page.locator(".answer canvas").first) == (digits[element] > 8).tolist()
    expect(page.get_by_role("button", name="Store the cue")).to_be_hidden()
    page.locator("#pattern").select_option("4")
    press(page, "Forget it")
    expect(page.locator(".caption").first).to_have_text("2 steps from row 2")


def test_a_digit_is_recalled_wherever_it_is_drawn_and_erasing_is_not_masking(page, lab):
    dense, softmax = (lab.run({"kind": "recall", "model": model}) for model in ("dense", "softmax"))
    page.goto(f"/playground?model={dense.result.model}&beside={softmax.result.model}")
    expect(page.locator(".caption")).to_have_text(["row 0 (class 0)"] * 2)  # Softmax gets the greys.
    press(page, "Draw on a finer sheet")
    ring = [(np.sin(turn) / 3, np.cos(turn) / 2) for turn in np.linspace(0, 2 * np.pi, 13)]
    for size, (left, top) in (0.9, (0.5, 0.5)), (0.45, (0.22, 0.3)):
        press(page, "Clear")
        draw(page, *((left + size * x, top + size * y) for x, y in ring))
        settled(page, 2)
        expect(page.locator(".outcome").first).to_contain_text("ended on a stored pattern")
        expect(page.locator(".caption").first).to_have_text("row 0 (class 0)")

    press(page, "Picture 3")
    page.get_by_label("Crop, scale").uncheck()
    press(page, "Erase")
    for height in (0.7, 0.8, 0.95):
        draw(page, (0.01, height), (0.99, height))
    settled(page, 2)
    page.get_by_label("Step", exact=True).press("Home")
    assert shown(page.locator(".answer canvas").first)[40:] == [0] * 24


def test_where_recall_ended_is_named(lab, http):
    pattern = [1, 1, 0, 0]
    data = lab.datasets.add(np.array([pattern], np.uint8), "one pattern", shape="none")
    model = lab.run({"kind": "recall", "data": data.id, "model": "hebb", "explain": False}).result.model
    before = len(lab.jobs.list(kind="apply", limit=None))
    for cue, outcome in ([1, 1, 0, 1], "stored"), ([0, 0, 1, 0], "inverse"), ([1, 0, 1, 0], "cycle"):
        answer = http.post("/playground/recall", json={"model": model, "rows": [cue], "clamp": False})
        assert answer.json()["ending"]["outcome"] == outcome
    answer = http.post("/playground/recall", json={"model": model, "rows": [[1, 1, 1, None]]})
    assert answer.json()["ending"]["outcome"] == "filled"
    assert http.post("/playground/recall", json={"model": model, "rows": [[1]]}).status_code == 422
    assert len(lab.jobs.list(kind="apply", limit=None)) == before


def test_on_a_phone_a_finger_draws_with_the_answers_in_view(browser, page, lab, hebb, projection):
    context = browser.new_context(viewport=PHONE, has_touch=True, storage_state=page.context.storage_state())
    phone = context.new_page()
    phone.goto(f"{lab.url}/playground?model={hebb.result.model}&beside={projection.result.model}")
    settled(phone, 2)
    phone.get_by_role("button", name="Clear").tap()
    box, touch = phone.locator("#cue").bounding_box(), context.new_cdp_session(phone)
    for kind, down in ("touchStart", 0.05), ("touchMove", 0.95), ("touchEnd", None):
        points = [{"x": box["x"] + 3, "y": box["y"] + down * box["height"]}] if down else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    settled(phone, 2)
    assert shown(phone.locator("#cue")) == [1, 0, 0, 0, 0, 0, 0, 0] * 8
    for each in phone.locator(".screens canvas, .caption").all():
        expect(each).to_be_in_viewport(ratio=0.99)
    context.close()


# Every page.


def test_every_page_fits_a_phone_and_passes_axe(page, lab, http, hebb, projection, tmp_path):
    files = {"file": write_birds(tmp_path / "gulls.csv").read_bytes()}
    fields = {"keep_upload": "true", "name": "gulls"}
    http.post("/v1/datasets", files=files, data=fields, headers={"Prefer": "wait=50"})
    paths = "/ /new?kind=sweep /data /data/gulls /models /workers /users /account /sign-in /nowhere".split()  # noqa: SIM905
    paths += [f"/models/{hebb.result.model}", f"/jobs/{hebb.id}", f"/playground?model={hebb.result.model}"]
    page.set_viewport_size(PHONE)
    if AXE.exists():
        page.context.add_init_script(path=AXE)
    faults = []
    for path in [*paths, f"/compare?job={hebb.id}&job={projection.id}"]:
        page.goto(path)
        if "playground" in path:
            settled(page)
        unnamed = "all => all.filter(c => !c.labels?.length && !c.ariaLabel).map(c => c.outerHTML)"
        assert page.locator("input:not([type=hidden]), select, textarea").evaluate_all(unnamed) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        shrunk = "all => all.filter(each => each.width < 0.95 * each.naturalWidth).map(each => each.alt)"
        assert page.locator("figure img").evaluate_all(shrunk) == [], path
        if AXE.exists():
            page.evaluate(
                "document.querySelectorAll('.rows > li:nth-child(n + 5)').forEach(li => li.remove())"
            )
            found = page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")["violations"]
            faults += [(path, each["id"], each["nodes"][0]["html"]) for each in found]
    assert faults == []
    if not AXE.exists():
        pytest.skip("axe-core is not installed; .ci/run shows how")
