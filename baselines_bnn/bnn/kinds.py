"""The table of critics, which commands, loading, records and reports all read."""

from typing import Any, NamedTuple

from baselines_bnn.errors import UsageError


class CriticKind(NamedTuple):
    label: str  # in reports
    has_passes: bool = True
    builder: str | None = None  # for a critic on the protocol of docs/critics.md


# From the simplest on: a report compares each with those before it.
CRITICS = {
    "plain": CriticKind("plain", has_passes=False),
    "l2": CriticKind("L2", has_passes=False),
    "alpha": CriticKind("α-BNN"),
    "ensemble": CriticKind("ensemble", builder="baselines_bnn.bnn.ensemble:Ensemble"),
}


def kind_of_critic(name: Any) -> CriticKind:
    if not (isinstance(name, str) and (name in CRITICS or ":" in name)):
        names = sorted(CRITICS, key=lambda name: name != "alpha")
        raise UsageError(f"critic must be one of {', '.join(names)}, or module:builder, not {name!r}.")
    return CRITICS.get(name) or CriticKind(name, builder=name)
