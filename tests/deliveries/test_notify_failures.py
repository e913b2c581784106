"""What a `notify` delivery says when its service does not take a message."""

import pytest

from sensorium import Signal
from tests.loopback import Answer, free_port


async def trouble_with(daemon, url):
    daemon.configure({"deliveries": {"phone": {"notify": url}}})
    await daemon.start(listen=False)
    await daemon.emit(Signal("news"))
    (phone,) = daemon.status().consumers
    return phone.trouble


@pytest.mark.parametrize("topic", ["hush", "a-private-topic"])
async def test_a_refusal_gives_the_reason_of_apprise_without_any_part_of_the_url(daemon, server, topic):
    server.on("/", Answer({"error": "unauthorized: pass word"}, status=401))
    trouble = await trouble_with(
        daemon, f"ntfy://me:pass%20word@127.0.0.1:{server.port}/{topic}?mode=private"
    )
    assert "unauthorized" in trouble and "401" in trouble
    assert topic not in trouble and "word" not in trouble


async def test_a_service_that_is_away_is_told_from_one_that_refuses(daemon):
    trouble = await trouble_with(daemon, f"ntfy://127.0.0.1:{free_port()}/topic?mode=private")
    assert "Connection error" in trouble and "127.0.0.1" not in trouble
