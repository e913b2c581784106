"""Reads the page's HTML as a user or a browser would, without a browser."""

import time

from bs4 import BeautifulSoup

from sensorium.api.configuring import agents
from sensorium.config.proposals import Proposal
from sensorium.model.filters import Envelope


def soup(response):
    return BeautifulSoup(response.text, "html.parser")


def texts(client, path, selector):
    return [" ".join(each.text.split()) for each in soup(client.get(path)).select(selector)]


def form_values(form):
    """What a browser would send for a form, untouched."""
    values = {}
    for each in form.select("input[name], textarea[name], select[name]"):
        chosen = each.select_one("[selected]")
        text = each.text.removeprefix("\n") if each.name == "textarea" else each.get("value", "")
        values[each["name"]] = chosen.get("value", chosen.text) if chosen else text
    return values


def as_shown(client, path):
    """The values of a page's last form."""
    return form_values(soup(client.get(path)).select("main form[method=post]")[-1])


def buttons(client, path, label):
    """For each button with this label, a function that presses it, however the page changes meanwhile."""
    found = soup(client.get(path)).select("form[method=post] button")
    forms = [each.find_parent("form") for each in found if each.get("aria-label", each.text) == label]
    return [lambda form=form: client.post(form["action"], data=form_values(form)) for form in forms]


def press(client, path, label):
    return buttons(client, path, label)[0]()


def append(app, *signals, scope=""):
    app.journal.signals.append([Envelope(signal, scope) for signal in signals], time.time())


def ask_for_sensor(app, name, script="#!/bin/sh\ntrue\n", **settings):
    """Make a request as an agent does. It needs approval, since it asks for the network."""
    proposal = Proposal(section="sensors", name=name, settings=settings, network=True)
    agents.save(app, agents.draft(app, proposal, script))
