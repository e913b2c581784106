"""The `notify` kind: a message to a person, through any service that Apprise knows."""

import asyncio
import json
import logging
import re
from typing import Literal

from pydantic import Field, field_validator

from sensorium.deliveries.contract import Delivery, Unreachable
from sensorium.model.durations import show_duration
from sensorium.model.errors import BadInput, SensoriumError
from sensorium.model.settings import Duration
from sensorium.model.signals import Signal
from sensorium.model.wakes import Wake, line
from sensorium.system.execution import Reach
from sensorium.system.plugins import require_extra
from sensorium.system.secret_references import REFERENCE, filled_url
from sensorium.system.threads import call


class Notify(Delivery):
    """Tells a person, through an Apprise URL: a phone, a chat or a mailbox."""

    class Config(Delivery.Config):
        """The settings of `Notify`."""

        notify: str
        """An Apprise URL, such as ntfy://my-topic. `${NAME}` stands for a stored secret."""
        title: str = Field("Sensorium", max_length=100)
        """The title of each message."""
        timeout: Duration = Field(60.0, gt=0)
        """The longest that sending one message may take."""

        @field_validator("notify")
        @classmethod
        def _check_url(cls, url: str) -> str:
            url = url.strip()
            if not (REFERENCE.match(url) or re.match(r"\w+://", url)):
                raise BadInput("must be an Apprise URL, such as ntfy://my-topic")
            require_extra("apprise", "notify")
            return url

        def secret_names(self) -> set[str]:
            return {*self.secrets, *REFERENCE.findall(self.notify)}

        def reach(self) -> Reach:
            return Reach(network=(self.notify,), unconfined="sends signals to a person")

    config: Config
    room = 3500  # ntfy refuses a message of 4,096 bytes.
    may_echo = False

    @property
    def reader(self) -> Literal["person"]:
        return "person"

    def size(self, signal: Signal) -> int:
        return len(json.dumps(_text(signal)))

    async def deliver(self, wake: Wake) -> None:
        lines = [_text(signal, wake.time) for signal in wake.signals]
        lines += [f"and {wake.more} more"] if wake.more else []
        # Apprise does not say why a service refused, and a short text is seldom the cause.
        try:
            async with asyncio.timeout(self.config.timeout):
                await call(self._send, "\n".join(lines))
        except TimeoutError:
            # The message may have arrived all the same.
            cause = f"no answer came within {show_duration(self.config.timeout)}"
            raise Unreachable(cause, costly=True) from None
        except (SensoriumError, ImportError) as error:
            raise Unreachable(str(error)) from None

    def _send(self, body: str) -> None:
        import apprise

        logging.getLogger("apprise").propagate = False  # It logs URLs, and these hold tokens.
        service = apprise.Apprise.instantiate(filled_url(self.context, self.config.notify))
        if service is None:
            raise SensoriumError("Apprise cannot read the URL; check its scheme and its parts")
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT
        sender = apprise.Apprise(service)
        if not sender.notify(body, self.config.title, body_format=apprise.NotifyFormat.TEXT):
            raise SensoriumError(f"{service.service_name} could not be reached, or refused the message")


def _text(signal: Signal, now: float = 0.0) -> str:
    """A listener's line without the label, for which a lock screen has no room."""
    return f"{signal.sensor}: {line(signal, now).partition('] ')[2]}"


KIND = Notify
