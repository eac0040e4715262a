"""What the browser tests do again and again."""

import json

import numpy as np
from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, path):
    return page.locator(f'[name="{path}"]')


def spec_shown(page):
    expect(page.locator("#spec")).not_to_be_empty()
    return json.loads(page.locator("#spec").input_value())


def job_shown(page, lab):
    page.wait_for_url("**/jobs/*")
    return lab.jobs.get(page.url.rpartition("/")[2])


def run_form(page, lab):
    press(page, "Run")
    return job_shown(page, lab)


def shown(canvas):
    """1 for white, 0 for black and -1 for unknown."""
    values = canvas.evaluate("c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]")
    red, _, blue, _ = np.reshape(values, (-1, 4)).T
    return np.where(red == blue, red > 127, -1).tolist()
