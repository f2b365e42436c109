"""A suite's list of expected failures. docs/results.md describes the file."""

import re
from collections import Counter


def left_out(expected):
    return {test for group in expected.get("not_run", []) for test in group["tests"]}


def explains(group, result):
    if result.verdict == "passed":
        return group.get("may_pass", False)
    return result.verdict == "failed" and re.search(group["message"], result.message)


def surprises(expected, results, is_whole_suite):
    """Each way in which the results differ from the list, for better or for worse."""
    groups = {test: group for group in expected.get("failures", []) for test in group["tests"]}
    passed = 0
    for result in results:
        group = groups.pop(result.test, None)
        if group is None and result.verdict in ("passed", "skipped"):
            passed += result.verdict == "passed"
        elif group is None or not explains(group, result):
            listed = f", but is listed as failing with {group['message']!r}" if group else ""
            yield f"{result.test} {result.verdict}{listed}\n{result.message}".rstrip()
    if not is_whole_suite:
        return
    yield from (f"{test} is listed, but is not in the suite" for test in groups)
    if passed != expected["passed"]:
        yield f"{passed} tests pass, not {expected['passed']}"


def unskipped(expected):
    failing = sum(len(group["tests"]) for group in expected.get("failures", []))
    return expected["passed"] + failing + len(left_out(expected))


def summary(results, not_run):
    counts = Counter(result.verdict for result in results) + Counter({"not run": not_run})
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
