"""The personal assistant under examples/, run from its own file. Only addresses and the zone are replaced."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from sensorium.api.configuring import config_files
from sensorium.api.context import AppContext
from sensorium.config.secrets import Secrets
from sensorium.system.paths import Home, Project
from tests.loopback import Answer
from tests.servers import PASSWORD, Dovecot

RECIPE = Path(__file__).parents[2] / "examples/assistant/sensorium.yaml"


def feed(*titles):
    items = "".join(f"<item><guid>{title}</guid><title>{title}</title></item>" for title in titles)
    return Answer(f'<rss version="2.0"><channel><title>Blog</title>{items}</channel></rss>')


async def test_what_is_pressing_reaches_the_phone_and_the_rest_waits_for_one_digest(daemon, project, server):
    def received(path):
        return [request.json()["message"] for request in server.requests if request.path == path]

    async def pass_time(minutes):
        # The machine sleeps through most of it, which spares the test a poll for each minute.
        await daemon.clock.suspend(minutes * 60 - 30)
        await daemon.advance(30)

    seven = (datetime.now(UTC) + timedelta(days=1)).replace(hour=7, minute=0, second=0, microsecond=0)
    daemon.clock.shift(seven.timestamp() - daemon.clock.now())
    event = f"BEGIN:VEVENT\nUID:1\nSUMMARY:Dentist\nDTSTART:{seven:%Y%m%d}T074000Z\nEND:VEVENT"
    secrets = {
        "MAIL_PASSWORD": PASSWORD,
        "CALENDAR_URL": server.on("/me.ics", Answer(f"BEGIN:VCALENDAR\n{event}\nEND:VCALENDAR")),
        "PHONE_URL": server.on("/phone", Answer()).replace("http", "json"),
        "DIGEST_URL": server.on("/digest", Answer()).replace("http", "json"),
    }
    with Dovecot() as dovecot, AppContext(Home.find(), Project(project)) as app:
        (project / RECIPE.name).write_text(
            RECIPE.read_text()
            .replace("imaps://me@example.com@imap.example.com", f"imap://me@127.0.0.1:{dovecot.port}")
            .replace("https://blog.example/atom.xml", server.on("/feed", feed("Old Python news")))
            .replace("governor: {", "governor: {timezone: UTC, ")
        )
        for name, value in secrets.items():
            Secrets(app.home).set(name, value)
        assert not config_files.trust(app).problems
        daemon.configure("sensors: {-git: , -processes: }")
        await daemon.start(listen=False)
        await daemon.advance(5)

        dovecot.deliver(
            "me", "Subject: Invoice 7\n\nPay.", "Subject: Lunch\n\nNoon?", "Subject: Sale\n\nUnsubscribe"
        )
        server.on("/feed", feed("Football", "Python tips", "Old Python news"))
        await pass_time(16)
        await pass_time(15)
        invoice, dentist = received("/phone")
        assert "Invoice 7" in invoice
        assert "Dentist starts in" in dentist
        assert not received("/digest")

        await pass_time(30)
        await pass_time(24 * 60)
        (digest,) = received("/digest")
        topics = ["Lunch", "Python tips", "Invoice", "Sale", "Football", "Old Python"]
        assert [topic for topic in topics if topic in digest] == ["Lunch", "Python tips"]
        assert len(received("/phone")) == 2
