"""What release 0.1.0 stored of a failing delivery means the same today."""

from sensorium.consumers.rules.breaker import Arrival
from sensorium.consumers.rules.state import ConsumerState
from sensorium.journal.migrations.v2_consumers import carried_over
from sensorium.model.durations import HOUR


def loaded(stored):
    return ConsumerState.from_json(carried_over(stored))


def test_an_outage_that_was_announced_is_not_announced_again():
    retries = loaded({"retries": {"error": "HTTP 503", "outages": 9}}).retries
    assert (retries.announced, retries.error) == (True, "HTTP 503")
    assert not loaded({"retries": {"outages": 2}}).retries.announced


def test_a_breaker_that_had_tripped_goes_on_holding_echoes():
    stored = {"head": 7, "started": 100.0, "ended": 110.0, "echoes": 5, "tripped": True, "releases": 1}
    breaker = loaded({"breaker": stored}).breaker
    breaker.review({"/sensor/work": Arrival(echo=True, runs=1, lag=5, change=True, time=112)}, 200)
    assert breaker.held(200)["/sensor/work"].until == 110 + 2 * HOUR
