"""From a user's flags, and the file or the resumed run beneath them, to a run's settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from baselines_bnn.console.messages import notice
from baselines_bnn.envs.names import OBJECT, without_digest
from baselines_bnn.errors import UsageError
from baselines_bnn.fields import Flags, checked, declared, idle_notices, respell, switched_off
from baselines_bnn.runs.algorithms import settings_class
from baselines_bnn.runs.metadata import read_metadata
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.runs.trust import require_trusted
from baselines_bnn.storage import literals
from baselines_bnn.storage.archives import State, blame_file, check_stamp
from baselines_bnn.storage.files import read_json_object, read_toml
from baselines_bnn.system import mpi
from baselines_bnn.system.mpi import Comm
from baselines_bnn.training.settings import EARLY_ENDINGS, RunSettings

ENDINGS = ("num_timesteps", *EARLY_ENDINGS)  # a resumed run may change these
_BY_TASK = ("network", "few_actions")  # a task implies them, unless they are given
# Flags whose values other defaults follow. In this order, each group is compared once those before it are settled.
_LEADING = (("preset", "num_env", "num_timesteps", *_BY_TASK, "load_path"), ("normalize_returns",))


@dataclass(frozen=True)
class Request:
    """What the user asked for. The settings follow from it once the environments are made."""

    cls: type[RunSettings]
    given: Flags  # the file's flags, with the typed ones on top
    named: Collection[str]  # those that a person wrote, which deserve a notice if they have no effect
    options: RunOptions
    record: State | None  # the metadata of the run that is resumed

    @property
    def flags(self) -> Flags:
        """All that is known before the preset is applied."""
        return (vars(self.cls.recorded(self.record["settings"])) if self.record else {}) | self.given

    def settings(self, found: Flags, implied: Flags, ranks: int) -> RunSettings:
        """`found` has the task's full name and its number of copies. A resumed run takes nothing from a preset."""
        if self.record is None:
            return self.cls.resolve(implied | self.given | found, ranks)
        old = self.cls.recorded(self.record["settings"])
        if self.record["version"] < 3 and without_digest(found["env"]) == old.env:  # those names had no digest
            found = found | {"env": old.env}
        new = self.cls.recorded(self.flags | found)
        now = new.as_json() | self._left_out(old, found, ranks)
        now |= {name: getattr(old, name) for name in ENDINGS}
        now["num_timesteps"] = min(new.num_timesteps, old.num_timesteps)  # it may be extended
        if changed := [
            f"{n} was {was} and is now {now[n]}" for n, was in old.as_json().items() if repr(was) != repr(now[n])
        ]:
            hint = " If it is the same task, give both runs one env_name." * (OBJECT in new.env and new.env != old.env)
            raise UsageError(f"Cannot resume {self.options.log_dir} with other settings: {', '.join(changed)}.{hint}")
        return new

    def _left_out(self, old: RunSettings, found: Flags, ranks: int) -> Flags:
        """A command that describes a run, and lacks a flag of the first start, asks for that flag's default."""
        assert self.record
        if not self.given.keys() - set(ENDINGS):
            return {}
        first = self.record.get("given", changes(old) if old.preset == "paper" else {})
        preset = {} if "preset" in first else {"preset": old.preset}
        kept = {name: getattr(old, name) for name in ("num_timesteps", *_BY_TASK)}
        today = self.cls.resolve(preset | kept | self.given | found, ranks).as_json()
        return {name: today[name] for name in first if name in today and name not in self.given}


def read_request(algorithm: str, keywords: Mapping[str, object], comm: Comm) -> Request:
    cls = settings_class(algorithm)
    typed = respell(keywords.items(), cls, RunOptions)
    path = Path(typed["config"]).expanduser() if typed.get("config") else None
    path = path / "metadata.json" if path and path.is_dir() else path
    is_toml = bool(path and path.suffix.lower() != ".json")
    from_file = {} if path is None else _from_toml(path, cls) if is_toml else _from_metadata(path, cls, comm.size)
    values = from_file | typed
    options = RunOptions(**{name: value for name, value in values.items() if name in declared(RunOptions)})
    given = checked(cls, {name: value for name, value in values.items() if name in declared(cls)})
    if from_file.get("env_kwargs") and typed.get("env_kwargs"):  # a flag beats the file key by key
        given["env_kwargs"] = literals.keywords("env_kwargs", from_file["env_kwargs"]) | given["env_kwargs"]
    own = {name: value for name, value in given.items() if name in typed}
    require_trusted(path, [given], [own], options.trust)

    record = mpi.on_first_rank(comm, partial(_record_to_resume, cls, options))
    request = Request(cls, given, given.keys() if is_toml else own.keys(), options, record)
    require_trusted(options.log_dir, [request.flags], [given], options.trust)
    notice(
        *idle_notices(
            switched_off(RunOptions, SimpleNamespace(**vars(options) | {"load_path": request.flags.get("load_path")})),
            typed,
        )
    )
    return request


def changes(settings: RunSettings, ranks: int = 1) -> Flags:
    """The flags, besides task and critic, that give these settings. They name the preset unless it is the paper's."""
    found: Flags = {}
    others = [name for name in declared(type(settings)) if name not in ("env", "critic", "critic_l2_reg")]
    for names in (*_LEADING, others, [*others, "critic_l2_reg"]):
        usual = settings.resolve({"env": settings.env, "critic": settings.critic, "preset": "paper", **found}, ranks)
        found |= {name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(usual, name)}
    return found


def _record_to_resume(cls: type[RunSettings], options: RunOptions) -> State | None:
    folder = Path(options.log_dir or "").expanduser()
    if not (options.resume and (folder / "metadata.json").exists()):
        return None
    record = read_metadata(folder)
    if record["algorithm"] != cls.algorithm:
        raise UsageError(f"{folder} holds a {record['algorithm']} run, not a {cls.algorithm} run.")
    return record


def _from_toml(path: Path, cls: type[RunSettings]) -> Flags:
    top = read_toml(path)
    _require_algorithm(path, top.pop("algorithm", cls.algorithm), cls)
    table = top.pop("settings") if isinstance(top.get("settings"), dict) else {}
    values = respell([*top.items(), *table.items()], cls, RunOptions)
    if "config" in values or "trust" in values:
        raise UsageError(f"{path} cannot give config or trust; they are flags only.")
    return values


def _from_metadata(path: Path, cls: type[RunSettings], ranks: int) -> Flags:
    """The flags that the run was given, and those that it takes today to get the same settings."""
    metadata = read_json_object(path)
    check_stamp(path, metadata, "run")
    with blame_file(path):
        _require_algorithm(path, metadata["algorithm"], cls)
        saved, its_ranks = cls.recorded(metadata["settings"]), metadata.get("ranks", ranks)
        given = {name: getattr(saved, name) for name in (*metadata.get("given", ()), *_BY_TASK)}
    if its_ranks != ranks:
        notice(f"{path} ran on {its_ranks} rank(s) and this run has {ranks}, so its numbers will differ.")
    given |= {"critic": saved.critic} if saved.critic != cls.resolve({"preset": saved.preset}).critic else {}
    return {"env": saved.env, "preset": saved.preset, **given, **changes(saved, its_ranks)}


def _require_algorithm(path: Path, algorithm: object, cls: type[RunSettings]) -> None:
    if str(algorithm).lower() != cls.algorithm:
        raise UsageError(f"{path} is for {algorithm}, not for {cls.algorithm}.")
