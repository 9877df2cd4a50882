"""A proof as JUnit XML, as JSON, and as a page for the commissioning file."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from exotherm.pages import render
from exotherm.proof.results import Proof
from exotherm.proof.trend import trend

JUNIT, SUMMARY, PAGE = "junit.xml", "summary.json", "report.html"


def summary(proof: Proof) -> dict[str, Any]:
    matrix = proof.matrix
    return {
        "version": 1,
        "plant": matrix.plant,
        "digest": matrix.digest,
        "logic": proof.logic,
        "began": proof.began.isoformat(timespec="seconds"),
        **{outcome: proof.count(outcome) for outcome in ("passed", "failed", "skipped")},
        "matrix": {
            cause.name: {element: proof.cell(cause, element)._asdict() for element in matrix.elements}
            for cause in matrix.causes
        },
        "checks": [
            {"cause": check.cause.name, "kind": check.kind, "title": check.title}
            | {"outcome": result.outcome, "message": result.message}
            for result in proof.results
            for check in [result.check]
        ],
    }


def write_files(proof: Proof, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SUMMARY).write_text(json.dumps(summary(proof), indent=1) + "\n", encoding="utf-8")
    ElementTree(_junit(proof)).write(folder / JUNIT, "utf-8", xml_declaration=True)
    page = render(__package__, proof=proof, matrix=proof.matrix, trend=trend, exotherm=version("exotherm"))
    (folder / PAGE).write_text(page, encoding="utf-8")


def _junit(proof: Proof) -> Element:
    def add(parent: Element, tag: str, **attributes: object) -> Element:
        return SubElement(parent, tag, {key: re.sub("[\0-\x1f]", " ", str(text)) for key, text in attributes.items()})

    root, plant = Element("testsuites"), proof.matrix.plant
    counts = {"tests": len(proof.results), "failures": proof.count("failed"), "skipped": proof.count("skipped")}
    wall_s, began = sum(result.wall_s for result in proof.results), proof.began.isoformat(timespec="seconds")
    suite = add(root, "testsuite", name=plant, errors=0, time=f"{wall_s:.3f}", timestamp=began, **counts)
    for result in proof.results:
        check, time = result.check, f"{result.wall_s:.3f}"
        case = add(suite, "testcase", classname=f"{plant}.{check.cause.name}", name=check.title, time=time)
        if result.outcome != "passed":
            add(case, "failure" if result.problems else "skipped", message=result.message)
    indent(root)
    return root
