"""Rows of the log, sent to Weights & Biases. Whatever goes wrong there, training goes on."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from baselines_bnn import logger
from baselines_bnn.console.messages import notice
from baselines_bnn.fields import Flags

_PATIENCE = 30  # seconds, for a server that does not answer


class WandbOutputFormat(logger.KVWriter):
    def __init__(self, project: str, run_id: str, folder: Path, config: Flags) -> None:
        self._run: Any = None
        with self._forgiving():
            import wandb

            limits: Flags = dict.fromkeys(("init_timeout", "login_timeout", "finish_timeout"), _PATIENCE)
            settings = wandb.Settings(console="off", silent=True, **limits)
            self._run = wandb.init(
                project=project, id=run_id, resume="allow", name=folder.resolve().name, dir=folder, config=config,
                reinit="create_new", settings=settings,
            )  # fmt: skip

    def writekvs(self, kvs: Mapping[str, float]) -> None:
        """The step is the row's count of environment steps, so a row that a resumed run repeats is not doubled."""
        step = int(kvs.get("total/steps") or kvs["TimestepsSoFar"])
        if self._run and step >= self._run.step:
            with self._forgiving():
                numbers = {
                    key: value for key, value in kvs.items() if not (isinstance(value, float) and math.isnan(value))
                }
                self._run.log(numbers, step=step, commit=True)

    def finish(self, failed: bool) -> None:
        if self._run:
            with self._forgiving():
                self._run.finish(exit_code=int(failed))

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run = None
            remedy = "; install it with pip install wandb" if isinstance(error, ImportError) else ""
            notice(f"--wandb failed, and training goes on without it ({type(error).__name__}: {error}){remedy}.")
