"""What needs the user and what happened meanwhile: incidents, mutes, a delivery's runs, a frozen runtime."""

import time

import pytest

from sensorium.daemon.liveness import Freeze
from sensorium.incidents.store import IncidentStore
from sensorium.model.signals import Signal
from tests.web.reading import press, soup, texts

DOWN = """echo '{"condition_met": true, "message": "the API is down"}'"""
UP = """echo '{"condition_met": false}'"""
ON_CALL = """deliveries:
  oncall: {command: [sh, -c, 'cat >/dev/null; echo "I could not <b>fix</b> it"'], format: text}
  phone: {command: [cat], format: text, after: 15m}
"""


async def test_an_incident_shows_who_was_told_the_answer_and_what_comes_next(daemon, client):
    daemon.configure_script(interval=30, min_interval=30, top=ON_CALL)
    daemon.always(UP)
    await daemon.start(listen=False)
    await daemon.advance(1)
    assert texts(client, "/", "#unresolved") == ["Needs you No incident is open"]
    daemon.always(DOWN)
    await daemon.advance(90)
    for path in ("/", "/incidents"):
        (told, coming) = texts(client, path, "#unresolved [id^=incident] dd")
        assert told.startswith("oncall answered") and told.endswith("I could not <b>fix</b> it")
        assert coming.startswith("phone it is sent on") and "if it is still unresolved" in coming
    assert not texts(client, "/?q=s", "#unresolved")

    runs = soup(client.get("/")).select_one("#unresolved dd a")["href"]
    assert texts(client, runs, ".run dd")[1:] == ["s the API is down", "I could not <b>fix</b> it"]
    assert texts(client, "/deliveries/phone", "#runs .foot") == ["It has not run yet."]

    daemon.always(UP)
    await daemon.advance(60)
    assert not texts(client, "/", "#unresolved [id^=incident]")
    (resolved,) = texts(client, "/", "#resolved .incident")
    assert "the API is down" in resolved and "ended" in resolved and "I could not" in resolved


async def test_a_sensor_is_muted_from_its_incident_and_unmuted(daemon, client):
    daemon.configure_script()
    daemon.always(DOWN)
    await daemon.start(listen=False)
    await daemon.advance(1)
    assert press(client, "/", "Mute s").status_code == 204
    (until,) = (each.muted_until for each in IncidentStore(daemon.app.journal).suppressions().values())
    assert until == pytest.approx(time.time() + 3600, abs=60)
    for path, part in (("/", "#unresolved"), ("/", "tbody"), ("/sensors/s", ".stages")):
        assert "Muted until" in texts(client, path, part)[0]
    assert press(client, "/sensors/s", "Unmute s").status_code == 204
    assert "Muted until" not in client.get("/").text
    for wrong in ("soon", "0s", ""):
        assert client.post("/sensors/s/mute", data={"for": wrong}).status_code == 400
    assert client.post("/sensors/*/mute", data={"for": "1h"}).status_code == 404


async def test_a_dependant_is_shown_under_its_cause(daemon, client):
    daemon.configure_script(top="  redis: {script: scripted.sh}", depends_on="redis")
    for name in ("s", "redis"):
        daemon.always(DOWN, name)
    await daemon.start(listen=False)
    await daemon.advance(20)
    cause, dependant = texts(client, "/", "#unresolved .incident")
    assert cause.startswith("redis") and "also 1 from s" in cause
    assert "Counted under redis" in dependant
    assert "Counted under redis" in texts(client, "/sensors/s", ".stages")[0]


async def test_a_consumer_over_its_budget_says_when_it_can_next_be_woken(daemon, client):
    daemon.configure("deliveries:\n  pager: {command: [cat], governor: {max_per_day: 1}}\n")
    await daemon.start(listen=False)
    for _ in range(2):
        await daemon.emit(Signal("disk.full", summary="no room"))
        await daemon.advance(120)
    tomorrow = time.strftime("%Y-%m-%d", time.localtime(daemon.began + 86400))
    for path, part in (("/", "#unresolved"), ("/consumers", ".consumer"), ("/signals/2", ".outcomes")):
        assert f"the next wake can come at {tomorrow}" in texts(client, path, part)[0]


async def test_a_frozen_runtime_is_named_on_every_view(daemon, client, monkeypatch):
    daemon.configure_script()
    await daemon.start(listen=False)
    for module in ("web.app", "api.reporting.health"):
        monkeypatch.setattr(f"sensorium.{module}.frozen_runtime", lambda home: Freeze(4242, 60))
    for path in ("/", "/signals", "/sensors/s"):
        assert texts(client, path, ".where .state") == ["Not responding"]
        (banner,) = texts(client, path, ".banner:not([hidden], noscript *)")
        assert "has not responded for 60 s" in banner and "kill -CONT 4242" in banner
    assert "stopped" in texts(client, "/", "tbody .state")
