"""The page as a parser reads it, and as Chromium shows it."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from harness.report.document import Bullets, Code, Folded, Heading, Image, Link, Paragraph, Table
from harness.report.document.html import to_html
from harness.report.publish import publish
from harness.units import printable
from tests.report.browser import open_chromium, show

PLANTED = '"><script>document.title=1</script><img src=x onerror="document.title=2">&amp;$x^$'
LONG = "owner/" + "UnbrokenModelName" * 12
MARKUP = st.text(st.sampled_from("<>&;\"'/_!-{}a=:\n\x00\ud800模"), min_size=1)
PHONE = 360


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        if tag != "wbr":
            self.tags.append((tag, [name for name, _ in attrs]))
        if tag == "a":
            self.links.append(dict(attrs)["href"])

    def handle_data(self, data):
        self.text += data


def naming(name):
    table = Table(name, {name: [name]}, {name: ["1"]})
    return [Heading(name, 1), Bullets([name]), table, Folded(name, [Paragraph(name)]), Link(name, "a.csv")]


@given(st.text(min_size=1) | MARKUP)
def test_any_name_comes_back_as_text(name):
    plain, page = (Parsed(to_html(naming(text), Path())) for text in ("NAME", name))
    assert page.tags == plain.tags
    assert page.text == plain.text.replace("NAME", printable(name))


@pytest.mark.parametrize(
    "path", ["javascript:alert(1)", "//example.invalid/a", 'a" onclick="b', "a b#c?.csv"]
)
def test_a_link_stays_beside_the_page(path):
    (link,) = Parsed(to_html([Link("file", path)], Path())).links
    assert not (link.startswith("/") or set(link) & set(':"#? '))


def test_only_a_page_of_many_sections_lists_them():
    sections = [Heading(f"Part {number}", 2) for number in range(4)]
    assert Parsed(to_html(sections[:3], Path())).links == []
    assert Parsed(to_html(sections, Path())).links == [f"#section-{number}" for number in (1, 2, 3, 4)]


def test_a_plot_of_very_many_points_is_embedded_as_png(tmp_path):
    (tmp_path / "a.svg").write_bytes(b" " * 10**6)
    (tmp_path / "a.png").write_bytes(b"small")
    assert len(page := to_html([Image("A", "a.png")], tmp_path)) < 10_000
    assert "data:image/png;base64,c21hbGw=" in page


@pytest.fixture(scope="module")
def browser():
    with open_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Copied alone, to a folder of another name."""
    out = tmp_path_factory.mktemp("report")
    (out / "plots").mkdir()
    figure = Figure(figsize=(9, 3))
    figure.add_subplot().plot([1, 2])
    for suffix in ("png", "svg"):
        figure.savefig(out / f"plots/a.{suffix}")
    wide = Table("Wide", {"model": [LONG, "b"]}, {f"column {n}": ["1,234.5 s", "-"] for n in range(20)})
    blocks = [wide, *naming(PLANTED), Code(f"{PLANTED}\n{LONG}"), Image(PLANTED, "plots/a.png")]
    for level in (2, 2, 2, 3):
        blocks += [Heading(LONG, level), *naming(LONG)[1:]]
    board, out = out, tmp_path_factory.mktemp("page")
    publish(blocks, board, out)
    return Path(shutil.copy(out / "index.html", tmp_path_factory.mktemp("a b")))


def value(browser, expression):
    return browser.execute_script(f"const one = s => document.querySelector(s); return {expression}")


def test_the_page_alone_loads_whole_and_asks_for_nothing(browser, page):
    show(browser, page)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
    assert [url for url in asked if not url.startswith("data:")] == [page.as_uri()]
    assert browser.get_log("browser") == []
    assert value(browser, "[...document.images].map(i => i.complete && i.naturalWidth > 500)") == [True]
    assert value(browser, "[...document.querySelectorAll('nav a')].map(a => !!one(a.hash))") == [True] * 4


def test_planted_markup_is_shown_as_text(browser, page):
    show(browser, page)
    assert (
        browser.title == value(browser, "one('h1').innerText") == value(browser, "one('img').alt") == PLANTED
    )
    assert value(browser, "one('pre').innerText") == f"{PLANTED}\n{LONG}"
    assert value(browser, "document.querySelectorAll('script, [onerror]').length") == 0


def test_the_policy_would_stop_a_script(browser, page, tmp_path):
    script = "<script>document.title='ran'</script></main>"
    (tmp_path / "a.html").write_text(page.read_text("utf-8").replace("</main>", script), "utf-8")
    show(browser, tmp_path / "a.html")
    assert browser.title == PLANTED
    assert "Content Security Policy" in browser.get_log("browser")[0]["message"]


@pytest.mark.parametrize("width", [320, PHONE, 1280])
def test_the_page_never_scrolls_sideways(browser, page, width):
    show(browser, page, width)
    value(browser, "document.querySelectorAll('summary, input').forEach(control => control.click())")
    assert value(browser, "one('html').scrollWidth") == value(browser, "one('html').clientWidth") <= width


def test_on_a_phone_a_table_scrolls_past_its_first_column(browser, page):
    show(browser, page, PHONE)
    value(browser, "one('.table .scroll').scrollLeft = 99999")
    key, last = (value(browser, f"one('tbody {s}').getBoundingClientRect()") for s in ("th", "td:last-child"))
    assert 0 < key["left"] < key["right"] < PHONE / 2
    assert key["right"] < last["left"] < last["right"] < PHONE


def test_on_a_phone_a_plot_fits_until_it_is_enlarged(browser, page):
    show(browser, page, PHONE)
    assert value(browser, "one('img').width") < PHONE
    browser.find_element("css selector", ".plot label").click()
    assert value(browser, "one('img').width") > 2 * PHONE


def test_dark_mode_leaves_plots_on_white_and_paper_light(browser, page):
    colours = "['body', '.plot .scroll'].map(s => getComputedStyle(one(s)).backgroundColor)"
    white = "rgb(255, 255, 255)"
    show(browser, page, scheme="dark")
    body, plot = value(browser, colours)
    assert body != white == plot
    show(browser, page, scheme="dark", media="print")
    assert value(browser, colours) == [white, white]
    assert value(browser, "one('details p').checkVisibility()")
