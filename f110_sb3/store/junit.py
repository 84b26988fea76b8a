"""Test results as JUnit XML, which CI servers display."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from f110_sb3.errors import UserError
from f110_sb3.store.files import write_text

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class JUnitTest:
    name: str
    group: str
    message: str
    """The result in one line."""
    failure: str | None = None
    """The kind of failure, if the test failed."""
    skipped: bool = False
    """Neither a failure nor a clean pass, as with a failure that is known."""
    details: str = ""
    seconds: float = 0.0


def require_junit_name(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse a name under which the report could overwrite a result or an input."""
    is_input = path.resolve() in (one.resolve() for one in inputs)
    if is_input or path.suffix.lower() == ".json" or path.is_dir():
        raise UserError(f"--junit {path}: name the XML file to write, such as report.xml")


def write_junit(path: Path, suite_name: str, tests: Sequence[JUnitTest], note: str = "") -> None:
    """Write one suite. ``note`` becomes its output."""
    require_junit_name(path)
    totals = {
        "name": suite_name,
        "tests": str(len(tests)),
        "failures": str(sum(test.failure is not None for test in tests)),
        "errors": "0",
        "skipped": str(sum(test.skipped and test.failure is None for test in tests)),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for test in tests:
        element = ElementTree.SubElement(
            suite,
            "testcase",
            name=test.name,
            classname=f"f110_sb3.{test.group}",
            time=f"{test.seconds:.3f}",
        )
        # GitLab shows only the text, and other servers only the attribute.
        text = f"{test.message}\n{test.details}".strip()
        if test.failure is not None:
            attributes = {"type": str(test.failure), "message": test.message}
            ElementTree.SubElement(element, "failure", attributes).text = text
        elif test.skipped:
            ElementTree.SubElement(element, "skipped", message=test.message).text = text
    ElementTree.SubElement(suite, "system-out").text = note
    ElementTree.indent(root)
    text = _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')
