import shutil

import httpx2
import pytest

# A fresh Chromium otherwise calls home. Playwright adds what running as root needs.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """For one module at a time: while Playwright runs, its event loop keeps other tests from starting one."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visitor(browser, lab):
    """Not signed in. A script's error, a breach of policy or a foreign request fails the test."""
    context = browser.new_context(base_url=lab.url, reduced_motion="reduce")
    page, faults = context.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith((lab.url, "data:", "file:")) or faults.append(r.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(visitor, lab):
    """Signed in, and still blank."""
    assert visitor.request.post("/sign-in", data={"secret": lab.token}, headers={"Origin": lab.url}).ok
    return visitor


@pytest.fixture(scope="session")
def http(lab):
    headers = {"Authorization": f"Bearer {lab.token}", "Accept": "text/html"}
    with httpx2.Client(base_url=lab.url, headers=headers, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def hebb(lab):
    """Ten digits that Hebb's rule fails on."""
    return lab.run({"kind": "recall", "model": {"rule": "hebb"}})


@pytest.fixture(scope="session")
def projection(lab):
    """The same ten, recalled."""
    return lab.run({"kind": "recall", "model": {"rule": "projection"}})
