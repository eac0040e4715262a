"""Real nginx with TLS, on another port and under a path prefix, configured as the manual says."""

import re
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import numpy as np
import pytest
from playwright.sync_api import expect

import attractor
from attractor.tickets import sign_in_link
from attractor_api.changes import preferred_wait
from tests.stacks import BOUND, RECALL, Served, command, free_port, program, started, training, until
from tests.web.conftest import browser  # noqa: F401

MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
(SERVER,) = re.findall(r"^```nginx\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    words = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=lab -keyout key.pem -out certificate.pem"
    names = "subjectAltName=DNS:localhost,DNS:lab.example"
    subprocess.run([program("openssl"), *words.split(), "-addext", names], cwd=folder, check=True)
    return folder / "certificate.pem"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    home = tmp_path_factory.mktemp("proxied") / "home"
    with Served(home, allowed_hosts="lab.example:8443", quick_slots=1) as served:
        yield served


@contextmanager
def nginx(folder, stack, certificate, server=SERVER):
    port = free_port()
    here = {
        "8443": f"127.0.0.1:{port}",
        "http://127.0.0.1:8750": stack.lab.url,
        "/etc/ssl/lab": certificate.parent,
    }
    server = re.sub("|".join(here), lambda found: str(here[found[0]]), server)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    alone = f"daemon off; master_process off; pid {folder / 'pid'}; error_log stderr; events {{}}"
    (folder / "nginx.conf").write_text(f"{alone} http {{ access_log off; {scratch} {server} }}")

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with started([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        until(lambda: process.poll() is not None or listens())
        assert process.poll() is None
        yield f"https://localhost:{port}/attractor"


@pytest.fixture(scope="module")
def url(tmp_path_factory, stack, certificate):
    with nginx(tmp_path_factory.mktemp("nginx"), stack, certificate) as address:
        yield address


@pytest.fixture
def proxied(url, stack, certificate, monkeypatch):
    """The SDK takes the system's authorities from the environment, as for any service that is not local."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with attractor.Client(url, stack.lab.token) as client:
        yield client


@pytest.fixture
def http(stack, certificate):
    trust = ssl.create_default_context(cafile=certificate)
    headers = {"Authorization": f"Bearer {stack.lab.token}"}
    with httpx2.Client(verify=trust, headers=headers, trust_env=False, timeout=60) as client:
        yield client


def test_the_sdk_uploads_waits_follows_and_downloads(proxied):
    rows = np.random.default_rng(0).integers(0, 256, (3000, 1000), dtype=np.uint8)  # Past nginx's usual 1 MB.
    name = "50% of é?"
    proxied.datasets.add(rows, name=name)
    assert proxied.datasets.get(name).rows == 3000
    done = proxied.submit(RECALL, wait=60).wait()
    assert done.array("recalled").shape == (10, 64) and done.figure("recall").startswith(b"\x89PNG")

    endless = proxied.submit(training())
    events = endless.events()
    next(event for event in events if event.progress.fraction > 0)  # It arrives while the stream is open.
    endless.cancel()
    assert [*events][-1].status == "canceled"


def test_the_cli_and_doctor_work_through_it(proxied, url):
    variables = {"ATTRACTOR_URL": url, "ATTRACTOR_TOKEN": proxied.token}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        assert f"{url} would accept a job" in command("doctor", "--json").stdout
        assert command("token", "--link").stdout.startswith(f"{url}/sign-in#")
        patch.delenv("SSL_CERT_FILE")
        refused = command("jobs")
    assert refused.returncode == 3 and "SSL_CERT_FILE" in refused.stderr


def test_every_address_that_the_service_gives_stays_under_the_prefix(http, url):
    accepted = http.post(f"{url}/v1/jobs", json=BOUND)
    assert accepted.headers["Location"] == f"/attractor/v1/jobs/{accepted.json()['id']}"
    assert http.get(f"{url}/workers/").headers["Location"] == "/attractor/workers"
    assert http.get(f"{url}/openapi.json").json()["servers"] == [{"url": "/attractor"}]
    for link in re.findall(r"""["'](/[^"']*\.(?:js|css|json|png))["']""", http.get(f"{url}/docs").text):
        assert http.get(url.removesuffix("/attractor") + link).is_success, link


def test_the_longest_wait_ends_before_a_proxy_s_usual_minute():
    assert 50 < preferred_wait("wait=60") < 60


@pytest.mark.parametrize(
    "host, path, status",
    [
        ("lab.example:8443", "/v1/jobs", 200),
        ("lab.example", "/v1/jobs", 200),
        ("lab.example:9000", "/v1/jobs", 400),
        ("other.example", "/health", 400),
        ("192.0.2.7:8750", "/health", 200),
        ("192.0.2.7:8750", "/v1/jobs", 400),
    ],
)
def test_which_hosts_are_answered(http, url, host, path, status):
    assert http.get(url + path, headers={"Host": host}).status_code == status


@contextmanager
def visit(browser, url):  # noqa: F811
    """Any request that fails, or that leaves the prefix, fails the test."""
    context, faults = browser.new_context(ignore_https_errors=True), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: r.url.startswith((f"{url}/", "data:")) or faults.append(r.url))
    page.on("response", lambda r: r.status < 400 or faults.append((r.status, r.url)))
    yield page
    context.close()
    assert faults == []


def test_a_browser_signs_in_uploads_runs_and_reaches_every_page(browser, url, stack, tmp_path):  # noqa: F811
    (tmp_path / "birds.csv").write_text("wing,tail\n" + "".join(f"{i % 7},{i % 5}\n" for i in range(30)))
    with visit(browser, url) as page:
        page.goto(f"{url}/data")
        page.get_by_label("Token").fill(stack.lab.token)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{url}/data")
        (cookie,) = page.context.cookies()
        assert cookie["secure"] and cookie["path"].rstrip("/") == "/attractor"

        page.locator('[name="file"]').set_input_files(tmp_path / "birds.csv")
        page.get_by_role("button", name="Upload", exact=True).click()
        expect(page.locator("h1")).to_have_text("birds")

        page.goto(f"{url}/new")
        page.get_by_role("button", name="Run", exact=True).click()
        page.wait_for_url(f"{url}/jobs/*")
        page.set_viewport_size({"width": 360, "height": 700})  # Figures then have another address.
        expect(page.locator("figure").first).to_be_visible()

        links = page.eval_on_selector_all("a[href]", "all => all.map((each) => each.href)")
        assert all(link.startswith(f"{url}/") for link in links)
        page.locator("main").get_by_role("link", name="Playground").click()
        expect(page.locator(".caption")).to_have_text("row 0 (class 0)")
        for link in page.eval_on_selector_all("nav a", "all => all.map((each) => each.href)"):
            page.goto(link)
        page.goto(f"{url}/")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        assert page.context.cookies() == []


def test_the_commonest_other_configuration_signs_in_too(browser, stack, certificate, tmp_path):  # noqa: F811
    """`$host` drops the port, and a final slash in proxy_pass strips the prefix."""
    server = SERVER.replace("$http_host", "$host").replace(":8750;", ":8750/;")
    with nginx(tmp_path, stack, certificate, server) as url, visit(browser, url) as page:
        page.goto(sign_in_link(url, stack.lab.token))
        expect(page.locator("h1")).to_have_text("Jobs")
        assert urlsplit(page.url).path == "/attractor/"
