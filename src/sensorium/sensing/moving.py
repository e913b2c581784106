"""How sensors' rows move into a shared journal. A sensor that has run there keeps the state it has there."""

from sensorium.journal.moving import Move, Table, owned_by_node
from sensorium.sensing.store import SensorStore


def _find_existing(move: Move) -> None:
    there = SensorStore(move.target).all()
    move.existing |= {
        row.id: there[key].id for key, row in SensorStore(move.source).all().items() if key in there
    }


TABLES = (
    Table(
        "sensors",
        ("id",),
        parent="id",
        sequences=("armed",),
        other_numbers=("epoch", "duplicates", "retired", "started", "last_commit", "generation"),
        changes=owned_by_node,
        before=_find_existing,
    ),
    Table("sensor_states", ("sensor",), parent="sensor"),
    Table("gate_keys", ("sensor", "key"), parent="sensor"),
    Table(
        "runs",
        ("sensor", "number"),
        parent="sensor",
        sequences=("run.signals.*",),
        other_numbers=("number", "run.decisions", "run.remarks", "run.unwatched_since"),
    ),
)
