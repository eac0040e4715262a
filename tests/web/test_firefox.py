"""Signing in and the form in Firefox, which restores forms and keeps pages in its own ways."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from attractor.tickets import sign_in_link


@pytest.fixture(scope="module")
def firefox():
    """Playwright drives only its own build of Firefox."""
    path, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (path and driver):
        pytest.skip("there is no Firefox with geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.set_preference("fission.autostart", False)  # Fewer processes, and so a quicker start.
    options.set_preference("dom.ipc.processPrelaunch.enabled", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(30)
        yield browser


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def until(firefox, script):
    return WebDriverWait(firefox, 60, 0.1).until(lambda _: firefox.execute_script(f"return {script}"))


def heading_is(firefox, words):
    until(
        firefox,
        f"document.readyState == 'complete' && document.querySelector('h1')?.textContent == {words!r}",
    )


def test_a_link_signs_in_and_back_shows_nothing_after_signing_out(firefox, lab):
    firefox.get(sign_in_link(lab.url, lab.token))
    heading_is(firefox, "Jobs")
    assert "ticket" not in firefox.current_url and firefox.execute_script("return document.cookie") == ""
    find(firefox, "nav [href='/workers']").click()
    heading_is(firefox, "Workers")
    find(firefox, "[data-url='/sign-in']").click()
    heading_is(firefox, "Sign in")
    firefox.back()
    until(firefox, "location.search.includes('next')")
    heading_is(firefox, "Sign in")


def test_the_form_outlasts_a_sign_in_a_reload_and_back(firefox, lab):
    def sign_in():
        heading_is(firefox, "Sign in")
        find(firefox, "#token").send_keys(lab.token + webdriver.Keys.ENTER)
        heading_is(firefox, "New experiment")

    def check():
        heading_is(firefox, "New experiment")
        assert json.loads(find(firefox, "#spec").get_property("value")) == meant
        assert find(firefox, "[name='model.rule']").get_property("value") == "storkey"
        assert find(firefox, "[name='damage.fraction']").get_property("value") in ("25%", "0.25")

    firefox.delete_all_cookies()
    firefox.get(f"{lab.url}/new")
    sign_in()
    Select(find(firefox, "[name='model.rule']")).select_by_value("storkey")
    find(firefox, "[name='damage.fraction']").send_keys("25%")
    meant = json.loads(find(firefox, "#spec").get_property("value"))
    assert (meant["model"]["rule"], meant["damage"]["fraction"]) == ("storkey", 0.25)
    firefox.delete_all_cookies()
    find(firefox, "button.primary").click()
    until(firefox, "document.querySelector('[data-refusal]').textContent.includes('signed out')")
    firefox.refresh()
    sign_in()
    check()
    find(firefox, "button.primary").click()
    until(firefox, "location.pathname.startsWith('/jobs/')")
    spec = lab.jobs.get(firefox.current_url.rpartition("/")[2]).spec
    assert (spec["model"]["rule"], spec["damage"]["fraction"]) == ("storkey", 0.25)
    firefox.back()
    check()
