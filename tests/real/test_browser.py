import json
import shutil

import jsonschema
import pytest

from support.files import HOSTILE_NAMES, SAMPLES, expected, hostile, timer
from support.programs import CACHE
from support.trees import blocks

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # which `make test` can do without

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, programs):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))

    def open_page(source):
        if isinstance(source, dict):
            programs.json.write_text(json.dumps(source))
            source = programs.json
        programs.command("convert", source, "--to", "html", "-o", "page.html").quiet()
        page.goto((programs.folder / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_the_page_lists_every_timer_and_gauge(open_page, path):
    page, tree = open_page(path), expected(path)
    names = page.locator("#timers td:first-child").all_text_contents()
    assert sorted(names) == sorted(["root", *(name.split("/")[-1] for name in blocks(tree))])
    assert page.locator("#gauges td:first-child").all_text_contents() == list(
        tree.get("gauges", {})
    )


def test_the_flame_graph_zooms_in_and_out(open_page):
    page = open_page(timer(100, a=timer(25, b=timer(12.5)), c=timer(50)))

    def width(name):
        frames = (page.get_by_role("button", name=n, exact=True) for n in (name, "root"))
        own, whole = (frame.bounding_box()["width"] for frame in frames)
        return round(own / whole, 2)

    assert (width("a"), width("c")) == (0.25, 0.5)
    page.get_by_role("button", name="a", exact=True).click()
    assert (width("a"), width("b")) == (1, 0.5)
    page.keyboard.press("Escape")
    assert width("a") == 0.25


def test_names_stay_text_on_the_page(open_page):
    page = open_page(hostile())
    assert HOSTILE_NAMES[0] in page.locator("#timers td").all_text_contents()
    assert (page.locator("img").count(), page.evaluate("window.hacked")) == (0, None)
    assert "s3cr3t" not in page.content()


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_speedscope_output_fits_the_published_schema(programs, path):
    schema = json.loads((CACHE / "speedscope" / "file-format-schema.json").read_text())
    output = programs.command("convert", path, "--to", "speedscope").quiet().stdout
    jsonschema.validate(json.loads(output, parse_constant=pytest.fail), schema)


def test_speedscope_opens_it(browser, programs):
    programs.command(
        "convert", SAMPLES[0], "--to", "speedscope", "-o", "out.speedscope.json"
    ).quiet()
    page = browser.new_page(offline=True)
    page.goto((CACHE / "speedscope" / "index.html").as_uri())
    page.set_input_files("input[type=file]", programs.folder / "out.speedscope.json")
    page.get_by_text("main thread (1/2)").wait_for()
    assert "speedscope" in page.title()
