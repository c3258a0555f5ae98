"""The one rule for files of settings: code that they name runs only if it is trusted, or is also named in a flag."""

from collections.abc import Iterable, Mapping
from typing import Any

from baselines_bnn.storage.user_code import require_trust


def code_in(flags: Mapping[str, Any]) -> list[str]:
    """What a run with these flags would import, besides Gymnasium and this package."""
    from baselines_bnn.envs.description import Task

    task, critic = Task(flags.get("env"), wrappers=tuple(flags.get("env_wrapper") or ())), str(flags.get("critic"))
    return task.foreign_code() + [critic] * (":" in critic)


def require_trusted(
    path: object, from_file: Iterable[Mapping[str, Any]], typed: Iterable[Mapping[str, Any]], trust: bool
) -> None:
    """Both `from_file` and `typed` hold sets of flags."""
    named = {code for flags in typed for code in code_in(flags)}
    if foreign := dict.fromkeys(code for flags in from_file for code in code_in(flags) if code not in named):
        require_trust(trust, path, ", ".join(foreign), "name that code in flags")
