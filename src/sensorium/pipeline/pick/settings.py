"""The settings of picking and filtering, and what a kind declares so that they can be checked against it."""

import inspect
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from sensorium.model.errors import BadInput
from sensorium.model.material import Gives
from sensorium.model.pace import PaceSettings
from sensorium.model.regexes import Regex
from sensorium.model.settings import Duration
from sensorium.model.text import cut
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.pipeline.pick.applicability import ineffective, never_effective
from sensorium.pipeline.pick.expressions import check_expression, check_test
from sensorium.pipeline.pick.markup import check_selector

PICKS = ("css", "attr", "select", "extract", "each", "id")
LIMITS = ("above", "below", "unusual")
YIELDING = frozenset({*PICKS, "match", "exclude", "where", "per", "until", "unusual", "depends_on"})
"""A `Config` that declares a field with one of these names keeps it for itself, and shares nothing by it."""


def _check_css(css: str) -> str:
    # In YAML an unquoted `css: #incidents` is a comment.
    if not css.strip():
        raise BadInput("is empty; put a selector that starts with # in quotes")
    return check_selector(css)


JmesPath = Annotated[str, AfterValidator(check_expression)]


def _list_what_applies(schema: dict[str, Any], model: type["PickSettings"]) -> None:
    """Leave out of a kind's schema what it always refuses. `kinds`, the form and editors go by that."""
    own = own_fields(model)
    properties = schema["properties"]
    for name in never_effective(model.GIVES) - own:
        properties.pop(_key(model, name), None)
    if model.UNTIL:
        properties["until"]["anyOf"] = [{"type": "string", "enum": [model.UNTIL]}, {"type": "null"}]
    elif "until" not in own:
        del properties["until"]


class PickSettings(GateSettings):
    """The settings of the picking stages, on top of the gate's."""

    model_config = ConfigDict(json_schema_extra=_list_what_applies)

    select: JmesPath | None = None
    """Watch this JMESPath expression of the JSON, such as `items[0].price`."""
    extract: Regex | None = None
    """Watch the first group of this regular expression, such as `loss=(\\S+)`."""
    css: Annotated[str, AfterValidator(_check_css)] | None = None
    """Watch the text of what this CSS selector finds in the HTML."""
    attr: str | None = Field(None, min_length=1)
    """With `css`, watch this attribute in place of the text."""
    each: bool = False
    """Each new item of the picked list is a fact. Those at the first poll are silent."""
    id: JmesPath | None = None
    """With `each`, a JMESPath expression for an item's identity. By default the whole item."""
    exclude: Regex | None = None
    """Drop the lines and facts whose text matches this regular expression."""
    where: Annotated[str, AfterValidator(check_test)] | None = None
    """Keep only the JSON lines and facts that pass this JMESPath test, such as `level == 'error'`."""
    per: Duration | None = Field(None, gt=0)
    """Watch how many lines or facts came in this long, or how much a counter rose."""

    GIVES: ClassVar[Gives] = Gives.UNDECLARED
    """What the kind can hand over, which decides the shared settings that help and forms list for it."""
    TEXT_FIELDS: ClassVar[tuple[str, ...]] = ()
    """The fields of its facts' data that patterns search. By default, the summary and all of the data."""
    UNTIL: ClassVar[str] = ""
    """The word that `until` takes. It stands for the kind's condition being false, as `up` does."""

    def gives(self) -> Gives:
        """What the kind hands over under these settings. Facts and changes outside it skip the stages."""
        return self.GIVES

    @property
    def shared_settings(self) -> Self:
        """These settings as the runtime reads them: a name that the kind has taken for its own is unset.

        Read only fields of it. Call methods such as `gives` on the original, which has the kind's values.
        """
        defaults = _defaults_behind_own_fields(type(self))
        return self.model_copy(update=defaults) if defaults else self

    def shared(self, name: str) -> Any:
        """A shared setting's value, or None if the kind has a field of its own by that name."""
        return None if name in own_fields(type(self)) else getattr(self, name, None)

    def is_given(self, *names: str) -> bool:
        """Whether any of these shared settings, all of which are off by default, is set."""
        return any((value := self.shared(name)) is not None and value is not False for name in names)

    def asks_for_content(self) -> bool:
        """Whether a setting picks from or compares what was read, for a kind that could tell up or down."""
        return self.is_given(*PICKS, *LIMITS, "match", "per")

    @property
    def fires_once(self) -> bool:
        return self.once or self.is_given("until")

    def match_is_condition(self) -> bool:
        """Whether `match` tests values. Otherwise it chooses among lines and facts."""
        return bool(self.gives() & (Gives.VALUES | Gives.DOCUMENTS)) and not self.is_given("each", "per")

    def for_gate(self) -> Self:
        """These settings without what the gate would misread: a filter, or a field of the kind's own."""
        names = own_fields(type(self)) | (set() if self.match_is_condition() else {"match"})
        defaults = {name: field.default for name, field in GateSettings.model_fields.items() if name in names}
        return self.model_copy(update=defaults) if defaults else self

    def picked_name(self, origin: str, key: str | None = None) -> str:
        """Name a picked value for a signal: what was picked, and from where."""
        what = self.shared("select") or self.shared("css") or ""
        if extract := self.shared("extract"):
            what = what or extract.pattern
        origin = origin or self.measured(key)
        return (" at " if "://" in origin else " in ").join(cut(part, 80) for part in (what, origin) if part)

    @model_validator(mode="after")
    def _refuse_what_has_no_effect(self) -> Self:
        if refused := self.without_effect(self.gives()):
            errors = [
                InitErrorDetails(
                    type="value_error",
                    loc=(_key(type(self), name),),
                    input=getattr(self, name),
                    ctx={"error": BadInput(self._with_switch(name, cause))},
                )
                for name, cause in refused.items()
            ]
            raise ValidationError.from_exception_data(type(self).__name__, errors)
        return self

    def without_effect(self, gives: Gives) -> dict[str, str]:
        """Each shared setting that differs from its default and can have no effect, with the cause."""
        defaults = _shared_defaults(type(self))
        given = sorted(
            name for name in defaults.keys() & self.model_fields_set if getattr(self, name) != defaults[name]
        )
        if not given:
            return {}
        causes = dict(ineffective(gives, frozenset(given)))
        if not self.UNTIL:
            causes["until"] = "applies only to `http` and `command`; use once: true to retire after a fire"
        elif self.until != self.UNTIL:
            causes["until"] = f"must be `{self.UNTIL}` for this kind"
        elif self.asks_for_content():
            causes["until"] = "does not go with a watched value; use once: true to retire after a fire"
        return {name: causes[name] for name in given if name in causes}

    def _with_switch(self, name: str, cause: str) -> str:
        """Name the kind's own switch, such as `exit_status`, if the setting would apply the other way."""
        for switch, field in type(self).model_fields.items():
            if field.annotation is bool and switch not in _shared_defaults(type(self)):
                is_on = getattr(self, switch)
                switched = self.model_copy(update={switch: not is_on})
                if name not in switched.without_effect(switched.gives()):
                    way = f"without {switch}" if is_on else f"with {switch}: true"
                    return f"{cause.partition('; ')[0]}; it would apply {way}"
        return cause


@cache
def _shared_defaults(model: type[PickSettings]) -> dict[str, Any]:
    """The defaults of those shared settings of a kind whose effect depends on what it gives."""
    shared = {*PickSettings.model_fields, *PaceSettings.model_fields} - {"interval"} - own_fields(model)
    return {
        name: field.get_default(call_default_factory=True, validated_data={})
        for name, field in model.model_fields.items()
        if name in shared
    }


def _key(model: type[PickSettings], name: str) -> str:
    """A field's name as users write it."""
    field = model.model_fields.get(name)
    return field.alias if field and field.alias else name


@cache
def _defaults_behind_own_fields(model: type[PickSettings]) -> dict[str, Any]:
    """For each of a kind's own fields, the default of the shared setting with that name."""
    bases = [cls for cls in model.__mro__ if issubclass(cls, PickSettings)]
    first_declared = {name: field for cls in bases for name, field in cls.model_fields.items()}
    return {
        name: first_declared[name].get_default(call_default_factory=True, validated_data={})
        for name in own_fields(model)
    }


@cache
def own_fields(model: type[PickSettings]) -> frozenset[str]:
    """The names in `YIELDING` that a subclass has declared again, or taken as an alias."""
    declared = [name for cls in model.__mro__ for name in inspect.get_annotations(cls)]
    declared += [field.alias for field in model.model_fields.values() if field.alias]
    return frozenset(name for name in YIELDING if declared.count(name) > (name in model.model_fields))
