"""JUnit XML: one test for each input, and one for each group of findings."""

from collections import Counter
from typing import IO
from xml.etree import ElementTree

from covlint.commands.report import Report
from covlint.model.enums import Severity, Verdict
from covlint.output import common
from covlint.output.findings.summary import summarize_profile_directories
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    suite = ElementTree.Element("testsuite", name="covlint")

    name_counts: Counter[tuple[str, str]] = Counter()

    def add_test_case(classname: str, name: str) -> ElementTree.Element:
        """Add a test case with a unique name: GitLab shows only the first of each name."""
        classname = escape_text(common.strip_root(classname, style.root))
        name = escape_text(common.strip_root(name, style.root))
        unique_name = name
        while name_counts[classname, unique_name]:
            name_counts[classname, name] += 1
            unique_name = f"{name} ({name_counts[classname, name]})"
        name_counts[classname, unique_name] = 1
        return ElementTree.SubElement(suite, "testcase", classname=classname, name=unique_name)

    for group in common.group_findings(report.grouped_findings):
        first, headline = group[0], escape_text(common.format_headline(group, style.root))
        test = add_test_case(first.label, f"{first.rule}: {first.subject}")
        if source := common.get_source_path(first, style.root):
            test.attrib |= {"file": escape_text(source), "line": str(first.line or 1)}
        if first.severity.meets_threshold(Severity(style.fail_on)):
            body = ElementTree.SubElement(
                test, "failure", message=headline, type=first.severity.value
            )
        else:
            body = ElementTree.SubElement(test, "system-out")
        body.text = "\n".join(
            [
                f"{first.severity}: {headline}",
                *map(escape_text, common.format_details(group, style.root)),
            ]
        )
    with_findings = {(finding.path, finding.member) for finding in report.grouped_findings}
    for checked in report.inputs:
        if (checked.path, checked.member) not in with_findings:
            test = add_test_case(checked.path, checked.member or checked.kind)
            if checked.verdict is Verdict.SKIPPED:
                ElementTree.SubElement(test, "skipped", message="no coverage data")
    for failure in report.get_blocking_failures():
        test = add_test_case(failure.path or "covlint", "could not be checked")
        ElementTree.SubElement(test, "error", message=escape_text(failure.message))
    for sentence in summarize_profile_directories(report):
        ElementTree.SubElement(suite, "system-out").text = escape_text(sentence)

    _write_suite(suite, out)


def _write_suite(suite: ElementTree.Element, out: IO[str]) -> None:
    totals = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in totals.items()}
    suites = ElementTree.Element("testsuites", suite.attrib)
    suites.append(suite)
    ElementTree.indent(suites)
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    out.write(ElementTree.tostring(suites, encoding="us-ascii").decode() + "\n")
