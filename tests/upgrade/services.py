"""The feed, pull request and mailbox that the sensors of the 0.2.0 fixtures watch."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.loopback import Answer
from tests.sensors.github.fake_github import A, Hub
from tests.servers import Dovecot
from tests.upgrade.fixtures import MAIL, UIDVALIDITY, WEB

MAIL_USER = "shop"


@contextmanager
def services():
    """The servers as they were when the recording began, and the `placeholders` that stand for them."""
    with Hub() as web, Dovecot() as mail:
        web.run(A, "failure")
        publish(web, "Old post")
        mail.deliver(MAIL_USER, message("old"), arrived=1_700_000_000)
        with mail.client(MAIL_USER) as client:
            client.select(readonly=True)
            (validity,) = client.response("UIDVALIDITY")[1]
        addresses = {WEB: f"127.0.0.1:{web.port}", MAIL: f"127.0.0.1:{mail.port}"}
        yield SimpleNamespace(web=web, mail=mail, placeholders=addresses | {UIDVALIDITY: f"{int(validity)},"})


def publish(web, *titles):
    items = "".join(f"<item><guid>{title}</guid><title>{title}</title></item>" for title in titles)
    web.on("/feed", Answer(f'<rss version="2.0"><channel><title>Blog</title>{items}</channel></rss>'))


def message(subject):
    return f"From: shop@example.com\nSubject: {subject}\nMessage-ID: <{subject}@example.com>\n\nText\n"
