"""The shape of a line: what is left when times, numbers and ids are masked.

Keys are made from shapes and are stored, so a change to the masking makes known errors look new.
"""

import re
from functools import lru_cache
from zlib import crc32

from sensorium.model.signals import MAX_KEY_CHARS

LOOKED_AT_CHARS = 1000

_ALL_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"000000000")
_ALL_HEX_ALIKE = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
_UUID_OR_HASH = re.compile(rb"00000000(?:-0000-0000-0000-000000000000|0*)")
_VARYING = re.compile(
    r"""(?<![A-Za-z0]) (?:
        [A-Za-z]*+ 0 [A-Za-z0]*+ (?<!Error) (?<!Exception)      # a word with a digit, but not S3Error
      | [a-f]{7} (?![A-Za-z])                                   # a short hash that happens to have no digit
      | (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) \b
    )""",
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Za-z]{2,}")
_RUN = re.compile(r"-?#(?:[-+:.,/_ ]{1,3}#)*+")


def shape(line: str) -> str:
    """Return `# ERROR job # failed` for `2026-03-01 09:00:07 ERROR job 8f3a failed`. It fits in a key."""
    return fit_key(masked(zeroed(line[:LOOKED_AT_CHARS])))


def zeroed(text: str) -> str:
    """Replace each character of a number or a hash by 0. Most lines of a log then repeat an earlier one."""
    data = bytearray(text.encode(errors="replace").translate(_ALL_DIGITS_ALIKE))
    for found in _UUID_OR_HASH.finditer(data.translate(_ALL_HEX_ALIKE)):
        start, end = found.span()
        data[start:end] = found[0]
    return data.decode()


@lru_cache(maxsize=4096)
def masked(zeroed_text: str) -> str:
    """Replace each run of numbers, ids and dates by one `#`."""
    return _RUN.sub("#", " ".join(_VARYING.sub("#", zeroed_text).split()))


def fit_key(text: str) -> str:
    """Truncate a long key, adding a checksum so that keys with a common prefix stay distinct."""
    if len(text) <= MAX_KEY_CHARS:
        return text
    return f"{text[: MAX_KEY_CHARS - 9]}…{crc32(text.encode(errors='replace')):08x}"


def is_key_of(key: str, text: str) -> bool:
    """Whether a key only repeats the text with parts masked, so that showing both would add nothing."""
    source, _, rest = key.partition(": ")
    if text.endswith(f" (in {source})") and rest in text:
        return True
    return ("#" in key or "*" in key) and all(word in text for word in _WORD.findall(key[:120])[:-1])
