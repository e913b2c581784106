"""Which shared settings can have an effect, given what a kind hands over and which others are set."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from sensorium.model.material import Gives
from sensorium.pipeline.pick.stages import STAGES

_EVENTS = Gives.LINES | Gives.FACTS
_STATES = Gives.VALUES | Gives.DOCUMENTS
_LIMITS = ("above", "below", "clear", "unusual")
_NOUNS = {
    Gives.CHANGES: "changes",
    Gives.CONDITIONS: "conditions",
    Gives.VALUES: "values",
    Gives.FACTS: "facts",
    Gives.LINES: "lines",
    Gives.DOCUMENTS: "a text",
}


@lru_cache(maxsize=1024)
def ineffective(gives: Gives, given: frozenset[str]) -> Mapping[str, str]:
    """Each shared setting that would have no effect beside those in `given`, with why and what would."""
    lists = "each" in given and Gives.DOCUMENTS in gives
    has_events = bool(gives & _EVENTS) or lists
    judged = _judged_forms(gives, given)
    found: dict[str, str] = {}

    def refuse(names: Collection[str], needs: str, form: Gives, advice: str = "") -> None:
        nouns = " and ".join(_NOUNS[each] for each in form) or "nothing"
        text = f"applies only to {needs}, and this sensor gives {nouns}; {advice or 'leave it out'}"
        found.update(dict.fromkeys(names, text))

    if Gives.DOCUMENTS not in gives:
        advice = "pick from them with select or extract" if has_events else ""
        refuse(("css", "attr"), "the HTML of a reply or an output", gives, advice)
        advice = "choose among them with match, exclude or where" if has_events else ""
        refuse(("each", "id"), "a list in a reply or an output", gives, advice)
    else:
        if "css" not in given:
            found["attr"] = "needs css, which finds the element that has the attribute"
        elif "select" in given:
            found["select"] = "give only one of select, for JSON, and css, for HTML"
        if not lists:
            found["id"] = "needs each: true, whose items it tells apart"
    if not (has_events or Gives.DOCUMENTS in gives):
        refuse(("select", "extract"), "texts, lines and facts", gives)
    if not has_events:
        advice = "set each: true to filter a list, or pick a part with select or extract"
        refuse(("exclude", "where"), "lines and facts", gives, advice if Gives.DOCUMENTS in gives else "")
        if not gives & _STATES:
            refuse(("match", "per"), "lines, facts and values", gives)
        elif "per" in given:
            found["match"] = "cannot test what per counts; use above, below or unusual"
    if Gives.VALUES not in _judged_forms(gives, {*given, "above"}, limits_apply=False):
        advice = "count them with per" + ("" if lists else ", or pick a value with select or extract")
        refuse(_LIMITS, "values", judged, advice if has_events else "")
    if Gives.CONDITIONS not in judged:
        advice = "make one with above, below or unusual"
        if Gives.VALUES not in judged:
            advice = f"count them with per, and {advice}" if has_events else ""
        refuse(("for_", "trigger"), "conditions", judged, advice)
    if Gives.CHANGES not in judged:
        advice = "use above or below for a limit" if Gives.VALUES in judged else ""
        advice = advice or ("use cooldown or for to calm it" if Gives.CONDITIONS in judged else "")
        refuse(("threshold", "habituation", "engagement"), "changes", judged, advice)
        refuse(("min_interval", "decay_threshold"), "changes", judged, "set interval")
    if judged == Gives.FACTS:
        advice = "no fact is held back, so count them with per, or space the wakes with a governor"
        refuse(("cooldown",), "changes, conditions and values", judged, advice)
    return found


def never_effective(gives: Gives) -> set[str]:
    """The shared settings that no choice of the others would give an effect."""
    choices = [frozenset(names.split()) for names in ("", "css", "each", "per above", "select", "above")]
    usable = [given for given in choices if not given & ineffective(gives, given).keys()]
    return set.intersection(*(set(ineffective(gives, given)) for given in usable))


def _judged_forms(gives: Gives, given: Collection[str], *, limits_apply: bool = True) -> Gives:
    """The forms that the gate gets, once the stages have picked from what the kind gives."""
    picks = "select" in given or "extract" in given
    has_limit = any(name in given for name in _LIMITS)
    forms = gives
    if not ("each" in given and Gives.DOCUMENTS in gives):
        to_values = Gives.DOCUMENTS
        if picks or has_limit:
            to_values |= _EVENTS if picks else Gives.LINES
        if forms & to_values:
            forms = forms & ~to_values | Gives.VALUES
        has_limit |= "match" in given and "per" not in given and bool(gives & _STATES)
    for stage in STAGES:
        forms = stage.gives(forms, given)
    if limits_apply and has_limit and Gives.VALUES in forms:
        return forms & ~Gives.VALUES | Gives.CONDITIONS
    return forms
