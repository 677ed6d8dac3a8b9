"""Passed and failed criteria, for a terminal and as JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from bench.analysis.judge.criteria import Suite, Tested
from bench.text import count, printable, tagged

SIMULATED = "Simulated: no model wrote or judged these replies."


def _why(tested: Tested) -> str:
    if tested.state == "error":
        return "No verdict: a call failed, or the judge's reply was unusable."
    return tagged(tested.reason, "The judge quoted words that aren't in the reply.", tested.is_misquoted)


def _tally(tested: Tested) -> str:
    return f" ({tested.passed} of {tested.samples} passed)" if tested.samples > 1 else ""


def as_lines(suites: Sequence[Suite], *, simulated: bool) -> Iterator[str]:
    for suite in suites:
        yield suite.name
        for tested in suite.criteria:
            label = {"passed": "PASS", "failed": "FAIL"}.get(tested.state, tested.state.upper())
            yield f"  {label:5} {tested.text}{_tally(tested)}"
            yield f"        {_why(tested)}"
        yield from (f"  {remark}" for remark in suite.remarks)
    states: Counter[str] = Counter(tested.state for suite in suites for tested in suite.criteria)
    whole = sum(all(tested.state == "passed" for tested in suite.criteria) for suite in suites)
    others = {"failed": "failed", "flaky": "flaky", "error": "without a verdict"}
    rest = "".join(f", {states[state]:,} {word}" for state, word in others.items() if states[state])
    yield ""
    yield f"{whole:,} of {count(len(suites), 'file')} passed. Criteria: {states['passed']:,} passed{rest}."
    if simulated:
        yield SIMULATED


def as_junit(suites: Sequence[Suite], *, simulated: bool) -> bytes:
    def element(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        # XML has no way to hold most control characters.
        attributes = {
            key: printable(str(value)).replace("\ufffe", "").replace("\uffff", "") for key, value in values.items()
        }
        return ElementTree.SubElement(parent, tag, attributes)

    root = ElementTree.Element("testsuites", name=tagged("bench check", "simulated", simulated))
    for suite in suites:
        states = Counter(tested.state for tested in suite.criteria)
        counts = {"tests": states.total(), "failures": states["failed"] + states["flaky"], "errors": states["error"]}
        name = tagged(suite.name, "simulated", simulated)
        parent = element(root, "testsuite", name=name, time=f"{suite.seconds:.3f}", **counts)
        for tested in suite.criteria:
            case = element(parent, "testcase", classname=name, name=tested.text)
            if tested.state != "passed":
                element(case, "error" if tested.state == "error" else "failure", message=_why(tested) + _tally(tested))
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return data
