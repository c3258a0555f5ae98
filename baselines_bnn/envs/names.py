"""The names of tasks, and of what they report. Importing this needs no Gymnasium."""

import re
from collections.abc import Mapping, Sequence

OBJECT = " (object"  # in a run's `env`, after the name of a task that was handed to `train` as Python code
SUCCESS = "is_success"  # the entry of `info` in which tasks report it


def task_name(env_id: str) -> str:
    """The id without module or version, in lower case: what makes two runs the same task."""
    return env_id.partition(OBJECT)[0].rpartition(":")[2].lower().rsplit("-v", 1)[0]


def task_label(env_id: str, kwargs: Mapping[str, object] | None, wrappers: Sequence[str] | None) -> str:
    """The task with all that was changed in it, for people."""
    parts = [*(f"{key}={value!r}" for key, value in (kwargs or {}).items()), *(wrappers or ())]
    return f"{env_id} ({', '.join(parts)})" if parts else env_id


def without_digest(name: str) -> str:
    return re.sub(r" #[0-9a-f]{8}\)$", ")", name)
