"""Measures how Paddock's costs grow with its load, and whether heavy work stalls other clients."""

import json
from dataclasses import asdict

from . import tables
from .bench import EXIT_FAILED, EXIT_MISSED, Failure
from .bench import common_parser, describe_machine, prepare, say, some_of
from .items import GROWTH_ITEMS, Finding
from .overload import OVERLOAD_ITEMS

ITEMS = {**GROWTH_ITEMS, **OVERLOAD_ITEMS}


def table(findings: list[Finding], quick: bool, markdown: bool) -> str:
    verdicts = {} if quick else {True: "holds", False: "MISSED"}
    rows = [
        [f.subject, f.measured, f.limit, "" if f.holds is None else verdicts.get(f.holds, "")]
        for f in findings
    ]
    text = tables.render([["What", "Measured", "Limit", "Verdict"], *rows], "<<<<", markdown)
    what = "A quick trial, not a measurement," if quick else "Measured"
    return f"{text}\n\n{what} on {describe_machine()}."


def main() -> int:
    parser = common_parser(__doc__)
    parser.add_argument(
        "--items",
        type=some_of(ITEMS),
        default=[name for name in ITEMS if name != "churn"],
        help=f"some of {', '.join(ITEMS)}, with commas (all but churn, which takes ten minutes)",
    )
    arguments = parser.parse_args()
    bench = prepare(arguments)
    findings: list[Finding] = []
    status = 0
    for name in arguments.items:
        found: list[Finding] = []
        say(f"measuring {name}")
        try:
            ITEMS[name](bench, found)
        except (Failure, OSError) as failure:
            say(f"FAILED: {name}: {failure}")
            found = [Finding(name, "could not be measured", holds=False)]
            status = EXIT_FAILED
        for finding in found:
            say(f"  {finding.subject}: {finding.measured}")
        findings += found
        if arguments.json:
            arguments.json.write_text(json.dumps(list(map(asdict, findings)), indent=1) + "\n")
    print(table(findings, bench.quick, arguments.markdown))
    missed = not bench.quick and any(finding.holds is False for finding in findings)
    return status or (EXIT_MISSED if missed else 0)
