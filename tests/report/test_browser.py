"""The page in real Chromium."""

import os
import shutil

import pytest

from harness.report.page.render import as_html
from harness.result import Result

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"),
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        *FLAGS,
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["--no-sandbox"] * (not os.geteuid()),
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    def open_page(result, width=1280, height=720, scheme="light"):
        (path := tmp_path / "page.html").write_text(as_html(result, {}, "validate"), encoding="utf-8")
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        browser.get(path.as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        return lambda selector: browser.find_element("css selector", selector)

    return open_page


def luminance(colour):
    channels = (int(part) / 255 for part in colour.partition("(")[2].rstrip(")").split(",")[:3])
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (800, 600), (390, 800)])
def test_the_first_screen_names_the_silent_gpu_and_its_line_is_flat(show, silent, width, height):
    find = show(silent, width, height)
    assert find("h1").text == "2 checks failed on GPU 2"
    assert find("header .cause").text == "GPU 2: XGMI read and XGMI write do not grow"
    assert find(".data .badge.fail").rect["y"] < height - 20
    line, label = find(".line.bad").rect, find("text.bad:last-of-type")
    assert line["height"] < 5 and line["width"] > 200
    assert label.text == "✕ GPU 2" and label.rect["y"] < line["y"] < label.rect["y"] + label.rect["height"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_and_lines_differ_without_colour(show, silent, scheme):
    find = show(silent, scheme=scheme)
    card = luminance(find(".card").value_of_css_property("background-color"))
    assert (card < 0.1) == (scheme == "dark")
    for selector in (".verdict", ".badge.fail", ".also .badge.warn", ".badge.pass", "h2 small", ".h4", "td.faulty"):
        ink, own = (find(selector).value_of_css_property(name) for name in ("color", "background-color"))
        darker, lighter = sorted((luminance(ink), card if own.endswith(", 0)") else luminance(own)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, selector
    widths = [float(find(f".line.{role}").value_of_css_property("stroke-width")[:-2]) for role in ("bad", "healthy")]
    assert widths[0] >= 2 * widths[1]


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 800)])
def test_the_first_screen_of_a_fleet_names_each_bad_node(show, browser, made, width, height):
    statuses = ["fail"] * 7 + ["pass"] * 9
    runs = (made(a=status, host=f"gpu{n:02}", message=f"fault {n}") for n, status in enumerate(statuses))
    find = show(Result.join(runs), width, height)
    last = find(".fleet tr:last-child")
    assert last.text.split() == ["gpu06", "✕", "FAIL", "unknown", "fault", "6"]
    assert last.rect["y"] + last.rect["height"] < height
    find(".fleet tr:last-child td a").click()
    assert "set on gpu06" in find(":target").text
    find(".fleet tr:last-child th a").click()
    assert find(":target").is_displayed() and "fault 6" in find(":target").text


def test_every_check_opens_with_a_click(show, silent):
    find = show(silent)
    assert not find(".checks").is_displayed()
    find("details:has(.checks) summary").click()
    assert "sampling-steady" in find(".checks").text


def test_a_script_for_a_name_is_shown_and_not_run(show, made):
    name = "<script>alert(1)</script>" + "x" * 150
    find = show(made(**{name: "fail"}, host=name, rules=name, message=name), width=390)
    assert name in find("article h2").text and name in find("header").text
