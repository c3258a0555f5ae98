"""How a run is carried out."""

from dataclasses import dataclass

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import COUNT, Checked, Switch, setting

_FILE = Switch("--config or --resume", lambda s: s.config or s.resume)
_LOADING = Switch("--load_path", lambda s: s.load_path)


@dataclass(frozen=True, kw_only=True)
class RunOptions(Checked):
    """None of this changes a run's numbers, so all of it may differ on --resume."""

    log_dir: str | None = setting(None, "the run's folder (default: a new one under logs/)")
    resume: bool = setting(False, "continue the run in --log_dir, or start it if there is none")
    overwrite: bool = setting(False, "replace the run in --log_dir")
    config: str | None = setting(None, "take settings from this TOML file or metadata.json; flags beat it")
    trust: bool = setting(False, "run the code that the --config file, or the resumed run, names", None, _FILE)
    checkpoint_interval: int = setting(
        25, "save a checkpoint every N iterations (DDPG: epochs), and at least every 100 s", COUNT
    )
    tensorboard: bool = setting(False, "also write TensorBoard events, to tb/")
    wandb: str | None = setting(None, "also log to this project of Weights & Biases")
    device: str = setting("cpu", "cpu; gpu, to spread a host's ranks over its GPUs; or gpu:N")
    allow_other_task: bool = setting(
        False, "accept a --load_path from another task with the same spaces", None, _LOADING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.overwrite:
            raise UsageError("--resume and --overwrite exclude each other.")
        if self.resume and not self.log_dir:
            raise UsageError("--resume needs --log_dir, the folder of the run.")
        kind, colon, index = self.device.partition(":")
        if self.device != "cpu" and not (kind == "gpu" and (index.isdigit() or not colon)):
            raise UsageError(f"device must be cpu, gpu or gpu:N, not {self.device!r}.")
