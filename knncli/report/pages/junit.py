"""Gates as JUnit test cases, which CI servers display."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from knncli.commands.shared.gates import Gate
from knncli.errors import printable
from knncli.report.page import gate_text


def junit(command: str, gates: Sequence[Gate], details: str) -> str:
    """`details` is the whole report, which every failure carries."""
    counts = {
        "tests": str(len(gates)),
        "failures": str(sum(not gate.passed for gate in gates)),
        "errors": "0",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=f"knncli {command}")
    for gate in gates:
        name = printable(f"{gate.kind} {gate.name}={gate.limit:.10g}")
        case = SubElement(suite, "testcase", classname=f"knncli.{command}", name=name)
        if not gate.passed:
            SubElement(case, "failure", message=printable(gate_text(gate))).text = details
    SubElement(suite, "system-out").text = details
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'
