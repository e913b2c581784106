"""Rewrites a regular expression from Python's syntax into RE2's, whose searches take linear time.

RE2 has no look-around or back-references, and its `\\w`, `\\d`, `\\s` and `\\b` know only ASCII. Such parts
are widened, so the rewritten pattern matches every text that the original does, and perhaps more.
"""

import re
from typing import NamedTuple

_ODD_SPACES = "\x0b\x1c\x1d\x1e\x1f"  # The engines disagree on whether these are `\s`.
_NOT_PLAIN = r"[\x0b\x1c-\x1f\x80-\x{10ffff}]"
_ESCAPE = r"\\(?:[ -/:-@\[-`{-~afnrtv]|x[0-9a-fA-F]{2})"
_TOKEN = re.compile(
    rf"""
      (?P<same> {_ESCAPE} | [^\\\[(){{] | \{{(?![\d,eids]) | \A\(\?[ims]+\) )
    | (?P<set> \\[dDsSwW] | \[ \^?+ \]?+ (?: {_ESCAPE} | \\[dDsSwW] | [^\\\[\]] )* \] )
    | (?P<boundary> \\[bB] )
    | (?P<anchor> \\[AZ] )
    | (?P<reference> \\[1-9](?!\d) | \(\?P=\w+\) )
    | (?P<repeat> \{{ (?P<least>[0-9]*) (?P<most>,[0-9]*)? \}} )
    | (?P<look> \(\?<?[=!] )
    | (?P<named> \(\?P?<\w+> )
    | (?P<open> \(\?[is]*: | \((?![?*]) )
    | (?P<close> \) )
    """,
    re.VERBOSE,
)
_IGNORES_CASE = re.compile(r"\(\?[ms]*i")


class Rewritten(NamedTuple):
    """A regular expression in RE2's syntax."""

    pattern: str
    is_exact: bool
    """Nothing was widened, so a match needs no confirmation."""


def is_plain(text: str) -> bool:
    """Whether RE2 and Python put each character of this text into the same classes."""
    return text.isascii() and not any(map(text.__contains__, _ODD_SPACES))


def to_re2(pattern: str, *, plain: bool, by_line: bool) -> Rewritten | None:
    """Rewrite a valid pattern, or return None for syntax that is not known here.

    `plain` says that the text will pass `is_plain`. `by_line` makes anchors hold at each line.
    """
    ignores_case = bool(_IGNORES_CASE.search(pattern))
    if ignores_case and re.search("[\u0130\u0131]", pattern):  # Only Python pairs the Turkish letters with i.
        return None
    parts = ["(?m)"] if by_line else []
    closers: list[str] = []
    is_exact = True
    position = 0
    while position < len(pattern):
        if not (token := _TOKEN.match(pattern, position)):
            return None
        position = token.end()
        text = token[0]
        match token.lastgroup:
            case "same" if ignores_case and not plain and text in "iI":
                text, is_exact = "[iI\u0130\u0131]", False
            case "set" if not plain and (ignores_case or re.search(r"\\[dDsSwW]", text)):
                text, is_exact = f"(?:{text}|{_NOT_PLAIN})", False
            case "boundary" if not plain:
                text, is_exact = "(?:)", False
            case "anchor":
                text = {r"\A": "^", r"\Z": "$"}[text] if by_line else text.replace("Z", "z")
            case "reference":
                text, is_exact = "(?s:.*)", False
            case "repeat" if text != "{}":
                text = f"{{{int(token['least'] or 0)}{re.sub('^,0+(?=.)', ',', token['most'] or '')}}}"
            case "look":
                text, is_exact = "(?:(?:", False
                closers.append("){0})")
            case "named" | "open":
                text = "(" if token.lastgroup == "named" else text
                closers.append(")")
            case "close":
                text = closers.pop()
        parts.append(text)
    return Rewritten("".join(parts), is_exact)
