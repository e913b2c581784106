"""Reading a number as people and programs write it, and refusing a text that could mean two."""

import math
import re
from typing import NamedTuple

from sensorium.model.errors import BadInput
from sensorium.model.text import cut

_MAX_CHARS = 1000
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{FIGURE SPACE}", " ")
    | dict.fromkeys("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    | dict.fromkeys("\N{ZERO WIDTH SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}\ufeff")
)

_SYMBOL = r"[$¢£¤¥฿\u20a0-\u20c0￥円元원]"
_CODE = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|INR|CNY|HKD|SGD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|RUB|UAH|BRL|MXN|ZAR"
)
_MONEY = rf"(?:[A-Z]{{1,2}} ?)?{_SYMBOL}|{_CODE}|(?:[Kk]r|Fr|Rs|Rp|zł|Kč|Ft|lei)\.?"
_WORD = r"[^\W\d_]+[23]?"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_MONEY})?\s*"
    r"(?P<digits>[-+]?[\d.,](?:[\d.,]|[ '](?=\d))*?(?:[eE][-+]?\d+)?)\s*"
    rf"(?:(?P<after>{_MONEY})|%|‰|[°º'] ?[CF]|°|℃|℉|(?P<unit>{_WORD}))?(?P<per> ?/ ?{_WORD})?\*?"
)
_MULTIPLIER = re.compile(r"[kKMGTP]i?|bn|mn|(?i:thousand|[mb]illion|mio|mrd)s?")
"""`1.2k` is 1,200 and `900M` may be bytes or a count, so the number alone would be wrong."""
_HTTP_ERROR = re.compile(r"4\d\d (?:Unauthorized|Forbidden|Conflict|Gone|Locked)")
"""HTTP error texts, which would otherwise pass for a number with a unit."""
_NO_CENTS = re.compile(r"(?<=\d)([.,])--?")

_SPACE_GROUPS = re.compile(r"[-+]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
_COMMA_GROUPS = re.compile(r"[-+]?(?!0)(?:\d{1,3}(?:,\d{3})+|\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d+)?")
_POINT_GROUPS = re.compile(r"[-+]?(?!0)\d{1,3}(?:\.\d{3})+(?:,\d+)?")
_GROUPED_BY_COMMAS = re.compile(r"(?:US|CA?|AU?|NZ|HK|S)? ?\$|[£¥￥₹₩]")
"""Currency marks after which a comma groups thousands."""
_RAISED_CENTS = re.compile(r"(\d+|\d{1,3}(?:[ ,.']\d{3})+) (\d\d)")
"""A price whose cents a page shows raised, with no decimal mark."""
_REPEATED = re.compile(r"(.{1,60}?)(?:\s+\1)+|(?=.*[^\d.,])(.{2,60}?)\2+")
"""Bare digits need a space between their copies, or `1.21.2` would be 1.2 twice."""


class Amount(NamedTuple):
    """A number as it was written."""

    number: float
    unit: str
    """A word such as `MiB` or `ms`, in the singular. Currencies, degrees and `%` do not count."""
    text: str


def read_number(text: str) -> float:
    """Read a text such as `91%`, `$299`, `33,2 °C` or `6212 MiB`, or raise `BadInput` with the cause."""
    return read_amount(text).number


def read_amount(text: str) -> Amount:
    """Like `read_number`, with the unit. One number that stands several times counts once."""
    text = (text if text.isascii() else text.translate(_PLAIN_MARKS)).strip()
    if len(text) <= _MAX_CHARS:
        if amount := _amount(text):
            return amount
        # A page often holds a price twice: for the eye, and for a screen reader or a narrow screen.
        if (repeated := _REPEATED.fullmatch(text)) and (amount := _amount(repeated[1] or repeated[2])):
            return amount
        amounts = [_amount(line.strip()) for line in text.splitlines() if line.strip()]
        if (found := [amount for amount in amounts if amount]) and len(found) == len(amounts):
            if len({(amount.number, amount.unit) for amount in found}) == 1:
                return found[0]
            raise BadInput(f"{cut(text, 60)!r} is not a number but several; pick one of them")
    advice = "; pick the number with `extract`" if any(map(str.isdigit, text[:_MAX_CHARS])) else ""
    raise BadInput(f"{cut(text, 60)!r} is not a number such as 1299.5, 91% or $299{advice}")


def _amount(text: str) -> Amount | None:
    if len(text) >= 100 or _HTTP_ERROR.fullmatch(text):
        return None
    if not (found := _AMOUNT.fullmatch(_NO_CENTS.sub(r"\g<1>00", text) if "-" in text else text)):
        return None
    unit = found["unit"] or ""
    if unit and (found["before"] or _MULTIPLIER.fullmatch(unit)):
        raise BadInput(f"{text!r} is ambiguous: {unit!r} may multiply it; have the source give it in full")
    digits = _plain(found["sign"] + found["digits"], text, found["before"], found["after"])
    try:
        number = float(digits)
    except ValueError:
        return None
    if len(unit) > 3 and unit[1:].islower():
        unit = re.sub("(?:ies|es|s|y|e)$", "", unit.lower())
    return (
        Amount(number, unit + (found["per"] or "").replace(" ", ""), text) if math.isfinite(number) else None
    )


def _plain(digits: str, text: str, before: str | None, after: str | None) -> str:
    """Take out the marks that group thousands, and make the decimal mark a point."""
    if digits.isdigit():
        return digits
    if (before or after) and (price := _RAISED_CENTS.fullmatch(digits)):
        return re.sub(r"\D", "", price[1]) + f".{price[2]}"
    if after in ("円", "元", "원"):
        before = "¥"  # These stand after a price, whose comma groups thousands too.
    if _SPACE_GROUPS.fullmatch(digits):
        first, _, rest = digits.partition(" ")
        if first == rest == text[-3:]:
            raise BadInput(f"{text!r} is ambiguous: it may be one number, or {first} twice")
        return re.sub("[ ']", "", digits).replace(",", ".")
    by_commas = _COMMA_GROUPS.fullmatch(digits)
    by_points = _POINT_GROUPS.fullmatch(digits)
    has_one_mark = digits.count(",") + digits.count(".") == 1
    if has_one_mark and (
        (by_commas and not _GROUPED_BY_COMMAS.fullmatch(before or "")) or (by_points and (before or after))
    ):
        raise BadInput(f"{text!r} is ambiguous: its mark may group thousands or begin the decimals")
    if by_commas:
        return digits.replace(",", "")
    if by_points and not has_one_mark:
        digits = digits.replace(".", "")
    return digits.replace(",", ".")
