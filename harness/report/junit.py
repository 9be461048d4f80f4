"""Writes JUnit XML, with a suite for each rule set on each run, and a test case for each check."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.report.causes import Cause, causes
from harness.report.problems import by_rule_set
from harness.report.summary import by_check, merged, simulation_notice, status_of
from harness.result import Finding, Result, RunInfo, Status, titled
from harness.text import listed, plain

_NAME = "rocprof-harness"
_TAGS = {Status.FAIL: "failure", Status.SKIP: "skipped"}
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(result: Result) -> str:
    root = Element("testsuites", name=_NAME)
    several_hosts = len({run.host for run in result.runs}) > 1
    taken: Counter[str] = Counter()
    cause_of = {id(finding): cause for cause in causes(result) for finding in cause.findings}
    for (index, rules), checks in by_rule_set(result.checks).items():
        run = result.runs[index]
        # CI servers track a test case across builds by its suite and name, and GitLab drops duplicates.
        name = plain(f"{rules} on {run.host}" if several_hosts and run.host else rules)
        if run.simulated:
            name += " (simulated)"
        taken[name] += 1
        root.append(_suite(name if taken[name] == 1 else f"{name} #{taken[name]}", run, checks, cause_of))
    if result.errors:
        suite = SubElement(root, "testsuite", name=_NAME)
        case = SubElement(suite, "testcase", classname=_NAME, name="harness")
        error = SubElement(case, "error", message=plain(result.errors[0]), type=f"exit {result.exit_code}")
        error.text = _text(result.errors)
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    del root.attrib["skipped"]  # Jenkins' schema has it only on a suite
    for element in (*root, *root.iter("testcase")):
        element.set("time", "0")  # some readers require it, and checks are not timed one by one
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(name: str, run: RunInfo, checks: Sequence[Finding], cause_of: Mapping[int, Cause]) -> Element:
    suite = Element("testsuite", name=name)
    if run.host:
        suite.set("hostname", plain(run.host))
    properties = SubElement(suite, "properties")
    for key in ("path", "started", "profiler_version", "rocm_version", "collector", "simulated", "emulated", "repeat"):
        if value := getattr(run, key):
            SubElement(properties, "property", name=key, value="true" if value is True else plain(value))
    for findings in by_check(checks).values():
        case = SubElement(suite, "testcase", classname=name, name=plain(findings[0].id))
        status = status_of(findings)
        if status in _TAGS:
            worst = [finding for finding in findings if finding.status == status]
            first = merged(worst)[0]
            outcome = SubElement(case, _TAGS[status], message=plain(first.sentence))
            repeat = [f"repeat: {run.repeat}"] if run.repeat else []
            own = dict.fromkeys(cause_of[id(finding)] for finding in worst if status == Status.FAIL)
            about = (line for cause in own for line in _cause(cause, findings[0].id))
            outcome.text = _text([*about, *_details(worst), f"run: {run.path}", *repeat])
            if status == Status.FAIL:
                outcome.set("type", str(first.reason))
        others = [finding for finding in findings if finding.status != status or status not in _TAGS]
        notice = [simulation_notice([run])] if run.simulated else []
        if output := [*_details(others), *notice]:
            SubElement(case, "system-out").text = _text(output)
    return suite


def _cause(cause: Cause, check: str) -> Iterator[str]:
    """Yields the lines that give a failure's cause, the other checks with the same cause, and the layer at fault."""
    others = [id for id in cause.ids if id != check]
    if cause.is_named or others:
        yield f"cause: {cause.title}"
    if others:
        yield f"  also shown by: {listed(others, 30)}"
    if cause.layer:
        yield f"layer: {cause.layer}"


def _details(findings: Iterable[Finding]) -> Iterator[str]:
    for one in merged(findings):
        yield f"{titled(str(one.status), one.invariant)}{f' [{one.reason}]' if one.reason else ''}: {one.message}"
        if one.files:
            yield f"  in {', '.join(one.files)}"
        if one.hint:
            yield f"  hint: {one.hint}"


def _text(paragraphs: Iterable[str]) -> str:
    return "\n".join(plain(line) for paragraph in paragraphs for line in paragraph.split("\n"))
