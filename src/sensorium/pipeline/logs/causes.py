"""Extracts a short, actionable cause from the output of a program that failed."""

import re

from sensorium.model.text import as_displayed, cut
from sensorium.pipeline.logs.entries import split_entries
from sensorium.pipeline.logs.summaries import first_place, summarize

MAX_CAUSE_CHARS = 300

_MAX_LINE_CHARS = 1000
_FAILED_TEST = re.compile(
    r"""^[ \t]*+ (?:
        (?:FAILED|ERROR) \ (\S+\.py (?:::.+?)?) (?:\ -\ .*)?            # pytest
      | (?:FAIL|ERROR): \ (\w+\ \(\S+\)) .*                             # unittest
      | ---\ FAIL: \ (\S+) .*                                           # go test
      | test \ (.+) \ \.\.\.\ FAILED                                    # cargo test
      | not\ ok \ \d+ \ (?:-\ )? (?!.*\#\ TODO) (.+)                    # TAP: node, bats, prove
      | [✖✕] \ (.+) \ \([\d.]+\ ?m?s\)                                  # node, jest
      | (?:●|FAIL) \ + (.+\ [\u203a>]\ .+)                              # jest, vitest
      | (\S+\ >\ .+) \ FAILED                                           # Gradle
      | (?:\[ERROR\]\ )? (\S++) .*Time\ elapsed.* <<<\ (?:FAILURE|ERROR)!  # Maven
      | rspec \ (\S+\ \#\ .+)
    ) $""",
    re.MULTILINE | re.VERBOSE,
)
_PYTHON_FRAME = re.compile(r'^  File "(?:.*/)?(.+)", line (\d+).*\n(?:  [ [].*\n)*+(\S.*)', re.MULTILINE)
_ERROR_LINE = re.compile(
    r"""^(?:
        \S+ [:(] \d+ \S*+ \ (?:-\ )? (?:fatal\ )? error\b               # C, TypeScript, Java, mypy
      | \S+\.go : \d+ : \d+ :
      | (?:error (?:\[\w+\])? | panic | fatal\ error | [\w.$]*(?:Error|Exception) (?:\ \[\w+\])?) :
      | thread\ .*\ panicked | Exception\ in\ thread
    )""",
    re.MULTILINE | re.VERBOSE,
)


def find_cause(output: str) -> str:
    """The failed tests, a traceback's exception, or the first error that names a file; else nothing."""
    text = "".join(f"{line[:_MAX_LINE_CHARS]}\n" for line in as_displayed(output).split("\n"))
    return cut(_failed_tests(text) or _exception(text) or _located_error(text), MAX_CAUSE_CHARS)


def _failed_tests(text: str) -> str:
    names = list(dict.fromkeys("".join(groups).strip() for groups in _FAILED_TEST.findall(text)))
    if not names:
        return ""
    shown = [cut(names[0], 200)]
    for name in names[1:]:
        if len(", ".join([*shown, name])) > MAX_CAUSE_CHARS - 50:
            shown.append("…")
            break
        shown.append(name)
    return f"{len(names)} test{'s' * (len(names) > 1)} failed: {', '.join(shown)}"


def _exception(text: str) -> str:
    if not (frames := _PYTHON_FRAME.findall(text)):
        return ""
    file, line, exception = frames[-1]
    return f"{cut(exception, MAX_CAUSE_CHARS - 60)} (at {file}:{line})"


def _located_error(text: str) -> str:
    for found in list(_ERROR_LINE.finditer(text))[:20]:
        lines = text[found.start() :].split("\n", 30)[:30]
        entry = split_entries("\n".join(lines) + "\n", None, final=True).entries[0]
        summary = summarize(entry).identity
        if first_place(summary) or re.search(r"\w\(\d+,\d+\)", summary):
            return summary
    return ""
