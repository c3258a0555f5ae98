"""The released place of names that are defined in envs.tasks."""

from baselines_bnn.envs.tasks import make_task, resolve_task, task_name

__all__ = ["make_task", "resolve_task", "task_name"]
