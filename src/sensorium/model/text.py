"""Making sensor text safe to show: one clean line, a marked cut, and no secrets."""

import re
from collections.abc import Iterable
from typing import Any

MASK = "[secret]"

_TERMINAL_CODE = re.compile(
    r"""\x1b (?:
        \[ [0-?]*+ [ -/]*+ [@-~]                        # colour, cursor movement, erasing
      | [\]_P^X] [^\x07\x1b\n]*+ (?: \x07 | \x1b\\ )    # a title, link or stamp, which is not shown
      | [ -/]*+ [0-~]
    )""",
    re.VERBOSE,
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_LAST_RETURNS = re.compile(r"(?<!\r)\r++$", re.MULTILINE)
_OVERWRITTEN = re.compile(r"^.*\r", re.MULTILINE)
_WITH_BACKSPACE = re.compile(r"^.*\x08", re.MULTILINE)
_PROGRESS = re.compile(r"\d ?%|(?<![\d/])\d+/\d+(?![\d/])")
_NEVER_ESCAPED = re.compile("[A-Za-z0-9]+")
_SHORT_ESCAPES = {'"': '"', "\\": "", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_JOINERS = "\u200c\u200d"  # Invisible, yet part of the spelling of Persian words and of emoji.
_OUR_LABEL = re.compile(rf"\[(?=[\s{_JOINERS}]*{f'[{_JOINERS}]*'.join('sensorium')})", re.IGNORECASE)


def cut(text: str, limit: int) -> str:
    """Keep at most `limit` characters, and mark the cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_displayed(text: str) -> str:
    """Text as a terminal leaves it: no escape codes, and only the last state of a line that was redrawn.

    Every newline is kept, so the lines can still be counted against the original.
    """
    for invisible in "\0\ufeff":  # Truncating a file under a writer that does not append leaves NULs.
        if invisible in text:  # This is much quicker than a `replace` that finds nothing.
            text = text.replace(invisible, "")
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
    if "\r" in text and "\r" in (text := text.replace("\r\n", "\n")):
        text = _OVERWRITTEN.sub("", _LAST_RETURNS.sub("", text))
    return _WITH_BACKSPACE.sub(_apply_backspaces, text) if "\x08" in text else text


def ends_lines_with_return(text: str) -> bool:
    """Whether each carriage return in a text ends a line, as on old Macs and some serial devices.

    In a text that has newlines, that begins with a return, or that counts progress, they redraw a line.
    """
    *lines, _ = text.split("\r")
    return bool(lines and lines[0]) and "\n" not in text and not all(map(_PROGRESS.search, lines))


def _apply_backspaces(line: re.Match[str]) -> str:
    kept: list[str] = []
    for part in line[0].split("\x08")[:-1]:
        kept += part
        del kept[-1:]
    return "".join(kept)


def one_line(text: str, limit: int) -> str:
    """Return one printable line that cannot pass for a label of ours."""
    if not text.isprintable():
        head = _TERMINAL_CODE.sub("", cut(text, limit * 20))
        text = " ".join("".join(c if c.isprintable() or c in _JOINERS else " " for c in head).split())
    text = cut(text.strip(), limit)
    return _OUR_LABEL.sub("(", text) if "[" in text else text


class Masker:
    """Hides secret values, also as they look inside a URL or a JSON string."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        values = {secret.strip() for secret in secrets} - {""}
        self._secrets = [_spellings(value) for value in sorted(values, key=len, reverse=True)]

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def text(self, text: str) -> str:
        for plain_part, pattern in self._secrets:
            if plain_part in text:
                text = re.sub(pattern, MASK, text)
        return text

    def lines(self, text: str) -> str:
        """Like `text`, but a secret of several lines leaves as many lines behind."""
        for plain_part, pattern in self._secrets:
            if plain_part in text:
                text = re.sub(pattern, lambda found: MASK + "\n" * found[0].count("\n"), text)
        return text

    def json(self, value: Any) -> Any:
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.json(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return value


def _spellings(secret: str) -> tuple[str, str]:
    """The longest part of a secret that no encoder changes, and a pattern for all the ways to write it.

    Encoders differ in what they escape: in JSON, PHP escapes `/`, Go `&` and .NET `+`.
    """
    plain_part = max(_NEVER_ESCAPED.findall(secret), key=len, default="")
    return plain_part, "".join(c if _NEVER_ESCAPED.match(c) else _escapes_of(c) for c in secret)


def _escapes_of(character: str) -> str:
    backslash = r"\\{1,4}"  # JSON that is kept in JSON, as Docker keeps a log, is escaped again.
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_url = "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogatepass"))
    forms = [f"(?i:{in_url}|{''.join(f'{backslash}u{unit}' for unit in units)})", re.escape(character)]
    if short := _SHORT_ESCAPES.get(character):
        forms.insert(0, backslash + short)
    return f"(?:{'|'.join(forms)})"
