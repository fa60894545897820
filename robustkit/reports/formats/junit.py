"""Runs as JUnit XML. A suite is red exactly when its command did not exit with 0."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from robustkit.core.errors import count
from robustkit.reports.marks import spelled
from robustkit.reports.pages import messages
from robustkit.runs.attack.records import AttackRun, AttackSummary
from robustkit.runs.base import Record, Run

_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_LONGEST = 500  # characters of a case's text
_RESULTS = {"good": None, "bad": "failure", "warning": "skipped"}


class Suite(NamedTuple):
    """One run. `errors` counts the rows in error."""

    name: str
    run: Run
    summary: Record
    errors: int
    verdict: str


class _TestCase(NamedTuple):
    name: str
    result: str | None
    """The element that marks it, or None if it passed."""
    message: str


def as_junit(suites: Iterable[Suite]) -> str:
    """A flipped row is no test case, since it would be red although the gate passes."""
    root = Element("testsuites", name="robustkit")
    root.extend(map(_suite, suites))
    _count_cases(root)
    del root.attrib["skipped"]  # Jenkins' schema allows it only on a single suite
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _suite(suite: Suite) -> Element:
    name, run = spelled(suite.name), suite.run
    started = f"{run.started:%Y-%m-%dT%H:%M:%S}"
    element = Element("testsuite", name=name, time=f"{run.seconds:.3f}", timestamp=started)
    properties = SubElement(element, "properties")
    for key, value in _properties(suite):
        SubElement(properties, "property", name=key, value=spelled(value))
    for case in _cases(suite):
        test = SubElement(element, "testcase", classname=name, name=case.name, time="0")
        message = spelled(case.message)
        if case.result:
            SubElement(test, case.result, message=message).text = message
        else:
            SubElement(test, "system-out").text = message
    SubElement(element, "system-out").text = spelled(suite.verdict)
    _count_cases(element)
    return element


def _properties(suite: Suite) -> Iterator[tuple[str, str]]:
    yield from (("model", suite.run.model.name), ("data", suite.run.data.name))
    if isinstance(suite.summary, AttackSummary):
        rates = {key: getattr(suite.summary, key) for key in (*messages.RATES, "held_rate")}
        yield from ((key, f"{rate.value:.4f}") for key, rate in rates.items() if rate)


def _cases(suite: Suite) -> Iterator[_TestCase]:
    run, summary = suite.run, suite.summary
    problems = [] if run.status == "finished" else ["The run is unfinished."]
    if suite.errors:
        problems.append(f"{count(suite.errors, 'row')} ended in error.")
    yield _TestCase("finished", "error" if problems else None, " ".join(problems) or suite.verdict)
    if not (isinstance(run, AttackRun) and isinstance(summary, AttackSummary)):
        return
    for gate, notice in zip(summary.gates, messages.gates(run, summary), strict=True):
        yield _TestCase(f"--{gate.name.replace('_', '-')}", _RESULTS[notice.level], notice.text)
    for case in run.cases:
        said = f"Labelled {case.label}, and {messages.answer_to(case)}."
        text = f" {' | '.join(case.texts):.{_LONGEST}}" if case.texts else ""
        yield _TestCase(f"--cases {case.place}", None if case.passed else "failure", said + text)
    if not summary.gates:
        yield _TestCase(
            "gate", "skipped", "The run has no --fail-under, --max-fpr, --baseline or --cases."
        )


def _count_cases(element: Element) -> None:
    for attribute, tag in ({"tests": "testcase"} | _TOTALS).items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
