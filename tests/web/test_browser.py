"""The pages in a real Chromium, used as a person would."""

import io
import json
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import attractor
from attractor.specs.parse import parse
from attractor.tickets import sign_in_link
from tests.web.actions import colours, downloaded, field, follow, press, run_form, settled, shown

MARKUP = """</script><img src=x onerror="window.ran=1">'&amp;"""


def test_the_link_signs_in_and_leaves_no_secret_behind(visitor, lab):
    link, asked = sign_in_link(lab.url, lab.token), []
    visitor.on("request", lambda request: asked.append(request.url))
    visitor.goto(link)
    expect(visitor.locator("h1")).to_have_text("Jobs")
    (cookie,) = visitor.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert visitor.evaluate("document.cookie") == ""
    for secret in (lab.token, link.partition("=")[2]):
        assert not any(secret in text for text in [*asked, visitor.url, cookie["value"]])
    press(visitor, "Sign out")
    expect(visitor.locator("h1")).to_have_text("Sign in")
    assert visitor.context.cookies() == []


def test_a_pasted_token_signs_in_and_returns_to_the_page(visitor, lab):
    visitor.goto("/sign-in#ticket=1.expired")
    expect(visitor.locator("#refusal")).to_contain_text("expired")
    assert "#" not in visitor.url
    visitor.goto("/workers")
    for token in ("wrong", lab.token):
        visitor.get_by_label("Token").fill(token)
        visitor.keyboard.press("Enter")
        if token == "wrong":
            expect(visitor.locator("#refusal")).to_contain_text("not this service's token")
    expect(visitor.locator("h1")).to_have_text("Workers")
    expect(visitor.get_by_role("rowheader", name="quick").first).to_be_visible()


def test_a_teacher_adds_a_class_and_a_student_leaves_nothing_in_the_history(page, lab, tmp_path):
    (tmp_path / "class.csv").write_text("Username,Name\n<i>one,A\n")
    page.goto("/users")
    page.get_by_label("Roster").set_input_files(tmp_path / "class.csv")
    press(page, "Add the class")
    try:
        expect(page.get_by_role("rowheader", name="<i>one")).to_be_visible()
        with page.expect_download() as saved:
            page.get_by_role("link", name="Save as CSV").click()
        link = page.locator("#made pre").inner_text().split()[1]
        assert link in saved.value.path().read_text()
        page.goto(link)
        page.get_by_role("link", name="<i>one").click()
        page.get_by_label("What the new token is for").fill("laptop")
        press(page, "Make a token")
        expect(page.locator("#live")).to_contain_text("laptop")
        with attractor.Client(lab.url, page.locator("#made pre").inner_text().split("=")[-1]) as student:
            job = student.run({"kind": "recall", "name": "private"})
            page.goto(f"/jobs/{job.id}")
            press(page, "Share")
            expect(page.get_by_role("button", name="Stop sharing")).to_be_visible()
            assert job.refresh().shared
        page.goto(f"/v1/jobs/{job.id}/report")
        page.goto("/")
        press(page, "Sign out")
        page.wait_for_url("**/sign-in")
        for _ in range(3):
            page.go_back()
            assert "private" not in page.content()
    finally:
        lab.users.remove("<i>one", delete_work=True)


def test_signing_in_never_leads_to_another_site(visitor, lab):
    elsewhere = lab.url.replace("127.0.0.1", "localhost").removeprefix("http:")
    visitor.goto(sign_in_link(lab.url, lab.token).replace("#", f"?next={elsewhere}/health#"))
    visitor.wait_for_url(f"{lab.url}/")


def test_from_upload_to_report_markup_stays_text(page, lab, tmp_path):
    quoted = '"' + MARKUP.replace('"', '""') + '"'
    rows = [f"{i % 7 + 9 * (i % 2)};{i % 5};{quoted if i % 2 else 'plain'}" for i in range(60)]
    (tmp_path / "birds.csv").write_text("\n".join([f"{quoted};wing;kind", *rows]))
    page.goto("/data")
    press(page, "Upload")
    expect(page.locator("#error-file")).to_contain_text("Choose a file")
    field(page, "file").set_input_files(tmp_path / "birds.csv")
    field(page, "name").fill(MARKUP)
    page.get_by_text("How to read it.").click()
    field(page, "label").fill("kinds")
    press(page, "Upload")
    expect(page.locator("#error-label")).to_contain_text("kind")
    field(page, "label").fill("kind")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".finding")).to_contain_text("60 rows of 2 features, in 2 classes")
    expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()

    follow(page, "Classify")
    field(page, "model").select_option("knn")
    field(page, "name").fill(MARKUP)
    job = run_form(page, lab).wait()
    expect(page.locator(".finding")).to_have_text(job.result.summary)
    assert job.result.metrics["accuracy"] == 1
    (tmp_path / "report.html").write_bytes(downloaded(page, "report.html"))
    other = lab.run(job.spec | {"seed": 1})
    for address in (
        page.url,
        "/",
        "/data",
        "/models",
        f"/new?from={job.id}",
        f"/compare?job={job.id}&job={other.id}",
    ):
        page.goto(address)
        expect(page.get_by_text(MARKUP).first).to_be_visible()
        assert page.locator('img[src="x"]').count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths == [360] * len(job.result.figures)  # The file holds the figures for a phone too.


def test_a_folder_and_a_built_in_set_have_previews(page, tmp_path):
    for number in range(4):
        (folder := tmp_path / "shapes" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * np.eye(6, k=number, dtype=np.uint8)).save(folder / f"{number}.png")
    page.goto("/data")
    field(page, "folder").set_input_files(tmp_path / "shapes")
    press(page, "Upload")
    expect(page.locator(".finding")).to_have_text(re.compile(r"4 rows of 6 . 6 pixels, in 2 classes"))
    expect(page.locator("figure img")).to_be_visible()
    page.goto("/data/digits")
    press(page, "Show the first pictures")
    expect(page.locator("#preview canvas")).to_have_count(10)


def test_the_form_shows_errors_at_their_fields(page, lab):
    page.goto("/new")
    field(page, "damage.fraction").fill("2")
    page.get_by_text("More: steps").click()
    field(page, "model.steps").fill("many")
    page.get_by_text("More: steps").click()
    press(page, "Run")
    expect(page.locator('[id="error-damage.fraction"]')).to_contain_text("less than or equal to 1")
    expect(page.locator('[id="error-model.steps"]')).to_be_visible()
    expect(field(page, "model.steps")).to_be_focused()

    field(page, "damage").select_option("flip")
    field(page, "model.steps").fill("")
    page.locator("#spec").fill('{"kind": "recall", "data": "digit", "damage": {"type": "flip"}}')
    press(page, "Run")
    expect(page.locator('[id="error-data.name"]')).to_contain_text("Did you mean 'digits'?")
    assert page.locator("[aria-invalid]").count() == 1

    field(page, "data.name").select_option("digits")
    field(page, "data.rows").fill("3, 14, 15")
    spec = run_form(page, lab).spec
    assert (spec["data"]["rows"], spec["damage"]) == ([3, 14, 15], {"type": "flip", "fraction": 0.1})


SPECS = [
    {
        "kind": "recall",
        "data": {"rows": [7], "classes": ["a, b", "1", 2]},
        "model": "softmax",
        "clamp": False,
    },
    {"kind": "classify", "model": {"kernel": {"type": "sum", "terms": [{"type": "rbf"}, {"type": "poly"}]}}},
    {
        "kind": "classify",
        "model": {"class_weight": {"1": 2}},
        "features": "12",
        "search": {"model.C": [1, 10]},
    },
    {
        "kind": "classify",
        "model": {"type": "mlp", "layers": [], "patience": None},
        "features": {"type": "pca"},
    },
    {"kind": "classify", "model": {"type": "exemplar", "memory": {"type": "dense"}}, "name": "007"},
    {
        "kind": "represent",
        "data": "mnist",
        "model": {"type": "autoencoder", "layers": [30], "pretrain": True},
    },
    {"kind": "recall", "model": "hebb"},
    {"kind": "capacity", "models": ["storkey", "dense"], "damage": {"fraction": 0.2}},
    {"kind": "capacity", "success": "exact", "neurons": [50]},
    {"kind": "bound", "bound": {"type": "capacity", "data": {"name": "digits", "rows": 5}}},
    {"kind": "apply", "model": "m", "rows": [[1, None]], "read": {"scale": [0, 1], "multiply": {"a": 2}}},
    {
        "kind": "sweep",
        "base": {"kind": "recall"},
        "grid": {"model": [{"type": "dense"}, "nearest"], "seed": [0]},
    },
]


def test_the_form_gives_back_the_spec_that_it_was_given(page):
    def meaning(spec):
        whole = parse(spec).model_dump(mode="json")
        return whole | ({"base": meaning(whole["base"])} if "base" in whole else {})

    page.goto("/new")
    for spec in SPECS:
        for given in (spec, meaning(spec)):
            page.locator("#spec").fill(json.dumps(given))
            page.locator("#fields").dispatch_event("input")
            assert meaning(json.loads(page.locator("#spec").input_value())) == meaning(spec)


def test_progress_and_the_queue_are_live_and_a_job_can_be_cancelled(page, lab):
    page.goto("/new?kind=represent")
    field(page, "model").select_option("rbm")
    page.get_by_text(re.compile("More: .*steps")).click()
    field(page, "model.epochs").fill("100000")
    job = waiting = run_form(page, lab)
    try:
        expect(page.locator("progress")).to_have_attribute("value", re.compile(r"[1-9]"))
        seen = page.locator("progress").get_attribute("value")
        expect(page.locator("progress")).not_to_have_attribute("value", seen)

        waiting = lab.submit(job.spec | {"seed": 1})  # As long, so the first never gives way to it.
        page.goto(f"/jobs/{waiting.id}")
        expect(page.locator("#progress")).to_contain_text("number 1 in the queue")
        page.goto("/")
        expect(page.locator(f"#job-{waiting.id}")).to_contain_text("number 1 in the queue")
        waiting.cancel()
        expect(page.locator(f"#job-{waiting.id}")).to_contain_text("canceled")

        row = page.locator(f"#job-{job.id}")
        row.get_by_role("checkbox").check()
        newer = lab.run({"kind": "bound", "bound": "gardner"})
        expect(page.locator(".rows > li").first).to_have_id(f"job-{newer.id}")
        expect(row.get_by_role("checkbox")).to_be_checked()
        expect(row.get_by_role("checkbox")).to_be_focused()
        row.get_by_role("button", name="Cancel").click()
        expect(row.locator(".status")).to_have_text("canceled")
        assert job.refresh().status == "canceled"
    finally:
        waiting.cancel()
        job.cancel()
    page.get_by_label("Status").select_option("canceled")
    expect(page.locator(f"#job-{newer.id}")).to_have_count(0)
    expect(row).to_be_visible()


def test_a_report_explains_a_failure_and_offers_its_remedy(page, lab, hebb):
    page.goto(f"/jobs/{hebb.id}")
    expect(page.locator(".metrics tr", has=page.get_by_text("exact", exact=True)).locator("td")).to_have_text(
        ["0", "0", "10"]
    )
    expect(page.locator(".causes li").first).to_contain_text("found")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    recalled = np.load(io.BytesIO(downloaded(page, "recalled.npy")))
    np.testing.assert_array_equal(recalled, hebb.array("recalled"))

    follow(page, "Try it: the projection rule")
    expect(field(page, "model.rule")).to_have_value("projection")
    mended = run_form(page, lab)
    expect(page.locator(".finding")).to_contain_text("Recalled 10 of 10")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    page.wait_for_url(f"{lab.url}/")
    assert mended.id not in [job.id for job in lab.jobs.list()]


def test_a_job_s_page_leads_to_the_bounds_on_its_model(page, projection):
    page.goto(f"/jobs/{projection.id}")
    expect(page.get_by_role("link", name="Likelihood")).to_have_count(0)
    follow(page, "Basin")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("h1")).to_have_text("basin bound")
    expect(page.locator(".status.succeeded")).to_be_visible()


def test_ticked_jobs_are_compared(page, lab):
    jobs = [
        lab.run({"kind": "recall", "model": {"rule": rule}, "explain": False})
        for rule in ("projection", "hebb")
    ]
    page.goto("/")
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    for job in jobs:
        page.locator(f"#job-{job.id} input").check()
    press(page, "Compare")
    expect(page.locator("#spec td")).to_have_text(["hebb", "projection"])
    counts_and_rates = page.locator("#metric tr", has_text="exact").locator("td")
    expect(counts_and_rates).to_have_text(["0", "10", "0", "1"])
    expect(page.get_by_alt_text("exact_rate by job")).to_be_visible()
    expect(page.get_by_alt_text("Energy by step")).to_be_visible()


def test_the_playground_recalls_one_cue_in_two_memories(page, lab, hebb, projection):
    stored = (projection.array("stored") > 8).astype(int).tolist()
    before = lab.jobs.list(kind="apply", limit=None)
    page.goto(f"/jobs/{projection.id}")
    follow(page, "Playground")
    page.locator("#beside").select_option(hebb.result.model)
    settled(page, 2)
    cue, states = page.locator("#cue"), page.locator(".answer canvas")
    press(page, "Picture 3")
    press(page, "Mask the bottom")
    settled(page, 2)
    assert shown(cue) == stored[3][:32] + [-1] * 32
    assert shown(states.nth(0)) == stored[3]
    assert shown(states.nth(1)) == (hebb.array("recalled")[3] > 8).tolist() != stored[3]
    expect(page.locator(".pane .leads").first).to_have_text(re.compile(r"row 3.*1\.00"))

    energy = page.locator(".pane h3").first
    last = energy.inner_text()
    page.get_by_label("Step", exact=True).press("Home")
    assert shown(states.nth(0)) == shown(cue)
    expect(energy).not_to_have_text(last)

    half = cue.bounding_box()["width"] / 16  # Of a pixel.
    for tool, level in (("Draw", 1), ("Mask", -1), ("Erase", 0)):
        press(page, tool)
        cue.drag_to(cue, source_position={"x": half, "y": half}, target_position={"x": 15 * half, "y": half})
        assert shown(cue)[:16] == [level] * 8 + stored[3][8:16]
    press(page, "Undo")
    assert shown(cue)[:8] == [-1] * 8
    cue.press("ArrowRight")
    cue.press("Space")
    assert shown(cue)[32:40] == [-1] * 5 + [0, -1, -1]
    settled(page, 2)
    assert len(lab.jobs.list(kind="apply", limit=None)) == len(before)


def test_the_playground_shows_dark_pictures_as_they_were_given(page, lab, tmp_path):
    picture = np.full((8, 8), 255, np.uint8)
    picture[1:3, 2:5] = 0
    Image.fromarray(picture).save(tmp_path / "mark.png")
    job = lab.run({"kind": "recall", "data": {"name": lab.datasets.add(tmp_path, "dark mark").id}})
    page.goto(f"/playground?model={job.result.model}")
    settled(page)
    assert shown(page.locator(".answer canvas")) == (picture.ravel() > 0).tolist()


def test_the_playground_draws_in_colour_and_frames_a_drawing(page, lab):
    def pixels(canvas):
        return colours(canvas).reshape(24, 24, 3)

    bars = np.zeros((2, 24, 24, 3), np.uint8)
    bars[0, 11:13, 4:20, 0] = bars[1, 11:13, 4:20, 1] = 255
    job = lab.run({"kind": "recall", "data": lab.datasets.add(bars, "bars").id, "model": "nearest"})
    page.goto(f"/playground?model={job.result.model}")
    settled(page)
    cue, pixel = page.locator("#cue"), page.locator("#cue").bounding_box()["width"] / 24
    press(page, "Clear")
    page.get_by_label("Colour").fill("#00ff00")
    start, end = ({"x": x * pixel, "y": 3 * pixel} for x in (2, 14))
    cue.drag_to(cue, source_position=start, target_position=end)
    assert pixels(cue)[2, 8].tolist() == [0, 255, 0]
    expect(page.locator(".outcome")).to_contain_text("framed like the stored pictures")
    page.get_by_label("Step", exact=True).press("End")
    assert np.array_equal(pixels(page.locator(".answer canvas")), bars[1])


def test_a_notebook_s_own_styles_do_not_reach_into_a_report(visitor, hebb):
    notebook = "<style>.output.html dl dt { float: left } .output.html tr th { text-align: right }</style>"
    visitor.set_content(f'{notebook}<div class="output html">{hebb._repr_html_()}</div>')
    expect(visitor.locator(".record dt").first).to_have_css("float", "none")
    expect(visitor.locator(".metrics tbody th").first).to_have_css("text-align", "left")
