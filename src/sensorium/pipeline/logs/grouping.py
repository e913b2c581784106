"""Counts log entries of one kind under one key, and learns which of their parts are noise.

What varies among a few values tells events apart, and what varies among many does not. That is judged for
each position in a line, in two steps:

1. Words. Lines that differ only in names and in one other word share a tally. A position that has held too
   many different words is shown as `*` in the key.
2. Digits. Lines with the same words share a tally. The first value in a position gets the plain key, in which
   digits are `#`. Others are added to it, as in `# is down [db2]`, until the position has held too many.

A whole batch is tallied before any key is given, so a flood gets one key from its first line on. Tallies
are stored, so a key means the same after a restart.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice
from operator import itemgetter
from typing import Any

from sensorium.model.material import Lines
from sensorium.model.readings import Change
from sensorium.model.templates import LOOKED_AT_CHARS, fit_key, masked, shape, zeroed
from sensorium.model.text import cut
from sensorium.pipeline.logs.summaries import identities, summarize
from sensorium.pipeline.logs.tokens import (
    TIME,
    Digits,
    Layout,
    Token,
    Word,
    layout_of,
    without_client_text,
)

MAGNITUDE = 2.0
MAX_NAMES = 5
"""This many names or numbers in one position tell events apart."""
MAX_WORDS = 15
"""This many codes or ordinary words, which are seldom noise, tell events apart."""
MIN_REPEATS = 3
"""Bare numbers tell events apart only once one of them has come this often. Ids and counts do not repeat."""
MAX_TALLIES = 20_000
MAX_SAMPLES = 10

_MAX_COMPARED = 50
_MAX_VALUE_CHARS = 100
_NAMES_SHOWN = 3
_LEGACY = "legacy:"
"""Starts the name of an empty tally that a migration made for an existing key, which its error keeps."""


@dataclass(slots=True)
class _Tally:
    """The values seen in each place of one kind of line, with counts that stop at `MIN_REPEATS`."""

    frame: str = ""
    prose: Sequence[str] = ()
    """For a tally of words, the frame and the ordinary words of its first line."""
    positions: dict[int, dict[str, int]] = field(default_factory=dict)

    def add(self, position: int, counts: Mapping[str, int], limit: int) -> bool:
        """Count values at a position, and return whether anything was learned."""
        if len(values := self.positions.setdefault(position, {})) > limit:
            return False
        before = dict(values)
        for value, count in counts.items():
            if len(values) > limit:
                break
            values[value] = min(values.get(value, 0) + count, MIN_REPEATS)
        return values != before

    def is_noise(self, position: int, limit: int) -> bool:
        return len(self.positions.get(position, ())) > limit


@dataclass(slots=True)
class _Alike:
    """The entries of a batch that have the same codes, and differ only in other digits."""

    layout: Layout
    members: list[int]
    """The entries' indexes in the batch."""
    codes: str = ""
    noisy_words: frozenset[int] = frozenset()


class LineGrouper:
    """The last stage for lines: turns a sensor's entries into keyed changes."""

    def __init__(self, saved: Mapping[str, Any], known_keys: Container[str] = ()) -> None:
        """`saved` is the merged output of `take_changes`. `known_keys` is ignored."""
        self._has_legacy_keys = any(name.startswith(_LEGACY) for name in saved)
        self._tallies: dict[str, _Tally] = {}  # The least recently used comes first.
        self._by_half: dict[tuple[str, ...], deque[str]] = {}
        self._changed: set[str] = set()
        for name, row in saved.items():
            positions = {position: dict(values) for position, values in row["places"]}
            self._insert(name, _Tally(row["frame"], row["prose"], positions))

    def changes(self, lines: Lines) -> list[Change]:
        """One change for each key, in order of first appearance."""
        texts = identities(lines.entries, LOOKED_AT_CHARS)
        batch = _sort_alike(texts)
        for alike, tally in [(alike, self._tally_words(alike)) for alike in batch]:
            alike.noisy_words = _noisy_words(alike.layout, tally)
        by_key: dict[str, list[tuple[_Alike, list[int], set[int]]]] = defaultdict(list)
        for alike, tally in [(alike, self._tally_digits(alike, texts)) for alike in batch]:
            base = self._base_key(alike, lines.entries[alike.members[0]])
            telling, noisy = _judge_digits(alike, tally)
            for suffix, members in _split_by_digits(alike, tally, telling, texts).items():
                by_key[fit_key(f"{base} [{suffix}]") if suffix else base].append((alike, members, noisy))
        self._evict()
        groups = sorted(by_key.items(), key=lambda item: min(members[0] for _, members, _ in item[1]))
        return [_change(key, parts, lines, texts) for key, parts in groups]

    def take_changes(self) -> dict[str, Any | None]:
        """Each tally that changed since the last take, or None for one that is forgotten."""
        rows: dict[str, Any | None] = dict.fromkeys(self._changed)
        for name in self._changed & self._tallies.keys():
            tally = self._tallies[name]
            positions = [
                [position, list(map(list, values.items()))] for position, values in tally.positions.items()
            ]
            rows[name] = {"frame": tally.frame, "prose": tally.prose, "places": positions}
        self._changed = set()
        return rows

    def _tally_words(self, alike: _Alike) -> _Tally:
        tokens = alike.layout.tokens
        # Each status has a tally of its own, so that a scanner's 404s do not make the path of a 500 noise.
        frame = _name(alike.layout.frame, alike.codes)
        prose = alike.layout.prose
        name = _name(frame, *prose)
        if name not in self._tallies:
            name = self._similar(frame, prose) or name
        tally = self._use(name, frame, prose)
        for position, token in enumerate(tokens):
            word = token.text[:_MAX_VALUE_CHARS]
            if word in tally.positions.get(position, ()) or token.word is Word.FIXED:
                continue
            if tally.add(position, {word: MIN_REPEATS}, _word_limit(token)):
                self._changed.add(name)
        return tally

    def _similar(self, frame: str, prose: list[str]) -> str | None:
        """The tally of a line that differs in one ordinary word, and so shares half of them exactly."""
        for half in _halves(frame, prose):
            for name in self._by_half.get(half, ()):
                if sum(map(str.__ne__, prose, self._tallies[name].prose)) == 1:
                    return name
        return None

    def _tally_digits(self, alike: _Alike, texts: list[str]) -> _Tally:
        if not (positions := _digit_positions(alike)):
            return _Tally()
        words = (
            "*" if at in alike.noisy_words else token.text for at, token in enumerate(alike.layout.tokens)
        )
        name = _name("digits", *words)
        tally = self._use(name)
        for position, token in positions:
            if not tally.is_noise(position, limit := _digits_limit(token)):
                span = alike.layout.span(position)
                counts = Counter(texts[member][span] for member in alike.members)
                if tally.add(position, counts, limit):
                    self._changed.add(name)
        return tally

    def _base_key(self, alike: _Alike, entry: str) -> str:
        if self._has_legacy_keys and not alike.noisy_words:
            key = shape(summarize(entry).plain)
            if _LEGACY + key in self._tallies:
                self._use(_LEGACY + key)
                return key
        return fit_key(masked(alike.layout.starred(alike.noisy_words)))

    def _use(self, name: str, frame: str = "", prose: Sequence[str] = ()) -> _Tally:
        if name in self._tallies:
            self._tallies[name] = self._tallies.pop(name)
        else:
            self._insert(name, _Tally(frame, prose))
        return self._tallies[name]

    def _insert(self, name: str, tally: _Tally) -> None:
        self._tallies[name] = tally
        for half in _halves(tally.frame, tally.prose):
            self._by_half.setdefault(half, deque(maxlen=_MAX_COMPARED)).append(name)

    def _evict(self) -> None:
        for name in list(islice(self._tallies, max(0, len(self._tallies) - MAX_TALLIES))):
            tally = self._tallies.pop(name)
            self._changed.add(name)
            for half in _halves(tally.frame, tally.prose):
                if name in (names := self._by_half.get(half, deque())):
                    names.remove(name)
                if not names:
                    self._by_half.pop(half, None)


def _sort_alike(texts: list[str]) -> list[_Alike]:
    by_line: dict[str, list[int]] = defaultdict(list)
    for index, line in enumerate(zeroed("\n".join(texts)).split("\n") if texts else ()):
        by_line[line].append(index)
    batch = []
    for line, members in by_line.items():
        layout = layout_of(without_client_text(line))
        codes = [layout.span(at) for at in layout.with_digits if layout.tokens[at].digits is Digits.CODE]
        by_codes = _partition(members, codes, texts)
        if len(by_codes) > MAX_WORDS:
            by_codes = {(): members}
        batch += [_Alike(layout, part, " ".join(values)) for values, part in by_codes.items()]
    return sorted(batch, key=lambda alike: alike.members[0])


def _partition(members: list[int], spans: list[slice], texts: list[str]) -> dict[tuple[str, ...], list[int]]:
    """Sort entries by what they have at these spans."""
    if not spans:
        return {(): members}
    values_of = itemgetter(*spans, slice(0))
    parts: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for member in members:
        parts[values_of(texts[member])].append(member)
    return parts


def _noisy_words(layout: Layout, tally: _Tally) -> frozenset[int]:
    crowded = (position for position, values in tally.positions.items() if len(values) > MAX_NAMES)
    return frozenset(
        position for position in crowded if tally.is_noise(position, _word_limit(layout.tokens[position]))
    )


def _digit_positions(alike: _Alike) -> list[tuple[int, Token]]:
    layout = alike.layout
    return [(at, layout.tokens[at]) for at in layout.with_digits if at not in alike.noisy_words]


def _judge_digits(alike: _Alike, tally: _Tally) -> tuple[list[int], set[int]]:
    """The positions whose digits tell events apart, and those of the names that are too many to."""
    telling = []
    noisy = set(alike.noisy_words)
    for position, token in _digit_positions(alike):
        if tally.is_noise(position, _digits_limit(token)):
            noisy |= {position} if token.digits is Digits.NAME else set()
        elif token.digits is not Digits.NUMBER or MIN_REPEATS in tally.positions[position].values():
            telling.append(position)
    return telling, noisy


def _split_by_digits(
    alike: _Alike, tally: _Tally, positions: list[int], texts: list[str]
) -> dict[str, list[int]]:
    """Sort entries by those of their values that are not the first that their position has held."""
    if not positions:
        return {"": alike.members}
    spans = [alike.layout.span(position) for position in positions]
    firsts = [next(iter(tally.positions[position])) for position in positions]
    parts: dict[str, list[int]] = defaultdict(list)
    for values, members in _partition(alike.members, spans, texts).items():
        parts[" ".join(v for v, first in zip(values, firsts, strict=False) if v != first)] += members
    return parts


def _change(
    key: str, parts: list[tuple[_Alike, list[int], set[int]]], lines: Lines, texts: list[str]
) -> Change:
    first, members, noisy = min(parts, key=lambda part: part[1][0])
    summary = summarize(lines.entries[members[0]])
    count = sum(len(members) for _, members, _ in parts)
    message = summary.message
    data = summary.data
    if count > 1:
        # Entries with other words come first, since they differ most.
        sampled = sorted(
            (rank, at, member)
            for at, (_, part, _) in enumerate(parts)
            for rank, member in enumerate(part[: 2 * MAX_SAMPLES])
        )
        rows = [parts[at][0].layout.cut(texts[member]) for _, at, member in sampled[: 2 * MAX_SAMPLES]]
        varied = [at for at, values in enumerate(zip(*rows, strict=False)) if _varies(values)]
        if varied:
            data = data | {"samples": _samples(rows, varied)[:MAX_SAMPLES]}
        if others := _samples(rows, [at for at in varied if at in noisy][:1])[1:]:
            shown = [cut(other, 60) for other in others[:_NAMES_SHOWN]] + ["…"] * (len(others) > _NAMES_SHOWN)
            message = f"{message} (also {', '.join(shown)})"
    if lines.origin:
        message = f"{message} (in {lines.origin})"
        data = data | {"origin": lines.origin}
    # Another name is no news, but another ordinary word may be. A key of 0.1.0 keeps its wording too.
    has_noisy_prose = any(first.layout.tokens[position].word is Word.PROSE for position in first.noisy_words)
    wording = summary.plain if has_noisy_prose or key == shape(summary.plain) else key
    return Change(MAGNITUDE, message, key, data or None, count, wording)


def _varies(values: Sequence[str]) -> bool:
    return len(set(values)) > 1 and not TIME.search(values[0])


def _samples(rows: list[list[str]], positions: list[int]) -> list[str]:
    return list(dict.fromkeys(cut(" ".join(row[position] for position in positions), 200) for row in rows))


def _word_limit(token: Token) -> int:
    return MAX_NAMES if token.word is Word.NAME else MAX_WORDS


def _digits_limit(token: Token) -> int:
    return MAX_WORDS if token.digits is Digits.CODE else MAX_NAMES


def _halves(frame: str, prose: Sequence[str]) -> Iterable[tuple[str, ...]]:
    middle = len(prose) // 2
    return [(frame, "<", *prose[:middle]), (frame, ">", *prose[middle:])] if middle else ()


def _name(*parts: str) -> str:
    return blake2b("\n".join(parts).encode(errors="replace"), digest_size=8).hexdigest()
