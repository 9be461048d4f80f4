"""Whatever a kernel, track, rule or host is called, it stays text."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import rule_file, run

from harness.report import history, trends
from harness.report.junit import as_junit
from harness.report.markdown import as_markdown
from harness.report.page.render import as_html
from harness.result import Finding, Reason, Result, RunInfo, Status

SHOWN = {
    **{
        name: name
        for name in (
            "<script>alert(1)</script>",
            "]]> <!-- &amp; </style></title></svg>",
            "\"><img src=x onerror='alert(1)'>",
            "[bold]x[/bold] {{ 7 * 7 }} %s",
            "a | b \\| *c* _d_ `e` [f](g) ~~h~~ # i",
            "`` @all | https://example.com/<b> :tada: $x$",
            "'); drop table checks; --",
        )
    },
    "\x1b[2J\x07\x00\r\x9b": r"\x1b[2J\x07\x00\r\x9b",
    b"bad\xff\xfe".decode(errors="surrogateescape"): r"bad\xff\xfe",
    "\u202e\ufffe\u2028": r"\u202e\ufffe\u2028",
}
names = pytest.mark.parametrize(("name", "shown"), SHOWN.items(), ids=range(len(SHOWN)))


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.shape, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.shape.append((tag, *dict(attributes)))

    def handle_data(self, data):
        self.text += data


def everywhere(name):
    check = Finding(name, Status.FAIL, name, Reason.FLAT, name, hint=name, metric=name, rules=name)
    facts = RunInfo("absent " + name.replace("\0", ""), name, name, name, name, repeat=name, notes=(name,))
    other = Result((Finding("a", Status.PASS, name, rules=name),), (RunInfo("absent", "other"),))
    return Result.join([Result((check,), (facts,), (name,)), other])


def printable(text):
    return text.replace("\n", "").isprintable()


@names
def test_html(name, shown):
    page, harmless = (as_html(everywhere(text), {(0, text, text): text}, text) for text in (name, "harmless!"))
    assert Parsed(page).shape == Parsed(harmless).shape
    assert Parsed(page).text.count(shown) >= Parsed(harmless).text.count("harmless") - 4 > 10  # NUL is in no path
    assert printable(page)


@names
def test_xml(name, shown):
    root = ElementTree.fromstring(as_junit(everywhere(name)).encode())
    case = root.find("testsuite/testcase")
    assert case.get("name") == case.find("failure").get("message") == root.find(".//error").text == shown


@names
def test_markdown(name, shown):
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page, harmless = (Parsed(renderer.render(as_markdown(everywhere(text), {}))) for text in (name, "harmless!"))
    assert [tag for tag in page.shape if tag != ("code",)] == harmless.shape
    assert page.text.count(shown) == harmless.text.count("harmless")


@names
def test_history(tmp_path, name, shown):
    with history.opened(tmp_path / "history.db", writing=True) as past:
        past.add(result := everywhere(name))
        text = "\n".join(trends.lines(past))
        assert list(trends.failing_since(past, result)) == [(0, name, name)]
    assert printable(text) and text.count(shown) == 6


@pytest.mark.slow
def test_names_in_a_real_file_reach_every_command_as_text(tmp_path, edited):
    name = "<script>alert(1)</script>\x1b[2J[bold]"
    shown = r"<script>alert(1)</script>\x1b[2J[bold]"
    value = f"'{name}' || cast(x'ff' as text)"
    plain = edited("")
    database = edited(f"""
        update {{string}} set string = {value} where string = 'hipMemcpyAsync';
        update {{info_node}} set hostname = {value};
        update {{info_pmc}} set name = '{name}' where name = 'device_temp'""")
    rules = rule_file(tmp_path, {"id": name, "metric": "<script>*", "expect": "between", "max": 0})
    done = run("validate", "--rules", rules, database, "--html", tmp_path / "page", "--junit", tmp_path / "xml")
    page = Parsed((tmp_path / "page").read_text())
    assert done.returncode == 1 and ("figure",) in page.shape and ("script",) not in page.shape and shown in page.text
    assert ElementTree.parse(tmp_path / "xml").find(".//testcase[failure]").get("name") == shown
    for text in (done.stdout, run("rocprof-harness", "compare", plain, database).stdout):
        assert printable(text) and shown in text
    database = edited("update {string} set string = 'hip<script>' where string = 'hipMemcpyAsync'")
    rules.write_text(run("rocprof-harness", "init", database).stdout)
    assert "<script>" in rules.read_text() and run("validate", "--rules", rules, database).returncode == 0
