"""Converts the approval digests of 0.1.0 and 0.2.0, which covered English sentences, to digests of codes.

A digest cannot be taken apart, so both forms are computed from one reading of the entry, and the new one is
stored only where the old one matches. An approval thus never comes to cover anything else. An entry that does
not match yet, as when another branch's script is checked out, keeps its old digest until it does.

The sentences and defaults here are those of the two releases, and never change.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from sensorium.config.agent_specs import current_requests, digest_to_approve
from sensorium.config.grants import Grants
from sensorium.config.permissions import PermissionRequest
from sensorium.config.proposals import DIGEST_FORMAT, Proposal, Proposals, ProposalsByName
from sensorium.config.specs import AnySpec
from sensorium.model.digests import digest
from sensorium.system.files import Watched
from sensorium.system.stalls import Stalled, step

_SENTENCES = {
    "sandbox_off": "It runs outside the sandbox, with all your rights, files and network.",
    "no_sandbox": "It runs with all your rights, files and network, since this machine has no sandbox.",
    "network": "It may reach any network address, those of this machine too.",
    "listen": "It listens for requests on {}.",
    "call": "It calls {}.",
    "feed": "Its signals go to your delivery {}, which names it.",
    "secret": "It is given the secret {}.",
    "read": "It reads {}.",
    "no_budget": "It has no budget of wakes.",
}
_ACTIONS = {
    ("sensors", "git"): "runs git in {config.git}",
    ("sensors", "github"): "runs `gh auth token`, and reads GitHub with your login",
    ("sensors", "mcp"): "may change things by calling the tool {config.tool}",
    ("sensors", "process"): "searches the command lines of all processes",
    ("deliveries", "command"): "runs {config.command[0]} on signals",
    ("deliveries", "notify"): "sends signals to a person",
    ("deliveries", "webhook"): "sends signals to a URL",
}
_USUAL_BUDGET = {
    "base_cooldown": 15,
    "max_per_window": 3,
    "rate_window": 120,
    "max_per_hour": 30,
    "max_per_day": 200,
    "max_urgent_per_hour": 10,
}


def migrate_approvals(
    proposals: ProposalsByName, specs: Mapping[tuple[str, str], AnySpec], watched: Watched
) -> ProposalsByName:
    """The proposals with old digests that can be converted now, in their new form."""
    converted = {}
    for key, proposal in proposals.items():
        spec = specs.get(key)
        if proposal.digest_format < DIGEST_FORMAT and spec and spec.agent and spec.agent.approval_digest:
            with suppress(Stalled), step(f"a path of {spec.name} in {spec.scope}"):
                if new := _converted(proposal, spec, watched):
                    converted[key] = new
    return converted


def store_migrated(store: Proposals, scope: str, before: ProposalsByName, converted: ProposalsByName) -> None:
    """Store the converted proposals, except any that was answered, edited or removed in the meantime."""
    # On a full disk the old digests stay, and the next reading converts them again.
    with suppress(OSError), store.editing(scope) as stored:
        stored.update({key: new for key, new in converted.items() if stored.get(key) == before[key]})


def _converted(proposal: Proposal, spec: AnySpec, watched: Watched) -> Proposal | None:
    requests = current_requests(spec, proposal, Grants())
    pins = {str(file): watched.add(file) for file in spec.code}
    location = [spec.scope, proposal.worktree] if proposal.worktree else spec.scope
    texts = [_old_sentence(request, spec) for request in requests]
    old = digest(
        [location, proposal.section, proposal.name, proposal.settings, proposal.expires, pins, texts]
    )
    new = digest_to_approve(spec.scope, proposal, pins, requests)
    if (proposal.approved or proposal.asked) not in (old, new):
        return None
    return replace(
        proposal,
        asked=new if proposal.asked == old else proposal.asked,
        approved=new if proposal.approved else "",
        digest_format=DIGEST_FORMAT,
    )


def _old_sentence(request: PermissionRequest, spec: AnySpec) -> str:
    match request.code:
        case ("unconfined", *_):
            return f"It {_old_action(spec)}, outside the sandbox."
        case ("deliver", *_):
            return f"It {_old_action(spec)}, outside the sandbox and with all your rights."
        case ("signals", sensors, types):
            named = f"{', '.join(sensors)}, also after an agent has changed its sensor of that name"
            source = named if sensors else "your own sensors, and what is emitted"
            of_type = f" of type {', '.join(types)}" if types else ""
            return f"It gets the signals{of_type} of {source}."
        case ("loose_budget", key, value) if key in _USUAL_BUDGET:
            return f"Its budget of wakes is looser than usual: {key} is {value:g}, not {_USUAL_BUDGET[key]}."
        case (name, *values) if name in _SENTENCES:
            return _SENTENCES[name].format(*values)
    return request.text  # Those releases had no such request, so none of their digests matches.


def _old_action(spec: AnySpec) -> str:
    if template := _ACTIONS.get((spec.section, spec.kind)):
        return template.format(config=spec.config)
    return str(spec.config.reach().unconfined or "acts on signals")
