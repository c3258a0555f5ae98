"""From keywords, and a file beneath them, to a run's settings and options."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from baselines_bnn.errors import UsageError
from baselines_bnn.fields import declared, idle_notices, respell
from baselines_bnn.runs.algorithms import settings_class
from baselines_bnn.runs.folder import read_metadata
from baselines_bnn.runs.options import RunOptions
from baselines_bnn.storage import literals
from baselines_bnn.storage.archives import blame_file, check_stamp
from baselines_bnn.storage.files import read_json_object, read_toml
from baselines_bnn.storage.user_code import require_trust
from baselines_bnn.training.settings import RunSettings


def resolve(algorithm: str, keywords: Mapping[str, Any], ranks: int) -> tuple[RunSettings, RunOptions, list[str]]:
    """Also gives a notice for whatever was asked for in vain. The settings still lack their defaults."""
    cls, notices = settings_class(algorithm), list[str]()
    given = respell(keywords.items(), cls, RunOptions)
    named, from_file = set(given), dict[str, Any]()
    if given.get("config"):
        path = Path(given["config"]).expanduser()
        path = path / "metadata.json" if path.is_dir() else path
        if path.suffix.lower() == ".json":
            from_file = _from_metadata(path, cls, given, ranks, notices)
        else:
            from_file = _from_toml(path, cls)
            named |= set(from_file)
    values = from_file | given
    if from_file.get("env_kwargs") and given.get("env_kwargs"):  # a flag beats the file key by key
        old, new = (literals.keywords("env_kwargs", source["env_kwargs"]) for source in (from_file, given))
        values["env_kwargs"] = old | new
    options = RunOptions(**{name: value for name, value in values.items() if name in declared(RunOptions)})
    settings = _on_preset(cls, {name: value for name, value in values.items() if name in declared(cls)}, options, ranks)
    notices += idle_notices(settings.idle(named))
    if options.allow_other_task and not settings.load_path:
        notices.append("--allow_other_task has no effect without --load_path.")
    if options.trust and not options.config:
        notices.append("--trust has no effect without --config.")
    return settings, options, notices


def _on_preset(cls: type[RunSettings], values: dict[str, Any], options: RunOptions, ranks: int) -> RunSettings:
    """A resumed run keeps the sizes that the preset gave it for the ranks and the length of its first start."""
    settings, path = cls.on_preset(values, ranks), Path(options.log_dir or "", "metadata.json").expanduser()
    if settings.preset == "paper" or not (options.resume and path.exists()):
        return settings
    with blame_file(path):
        first = read_metadata(path.parent)["starts"][0]
        then = cls.on_preset(values | {"num_timesteps": first["num_timesteps"]}, first["ranks"])
    return replace(then, num_timesteps=settings.num_timesteps)


def _from_toml(path: Path, cls: type[RunSettings]) -> dict[str, Any]:
    top = read_toml(path)
    _require_algorithm(path, top.pop("algorithm", cls.algorithm), cls)
    table = top.pop("settings") if isinstance(top.get("settings"), dict) else {}
    values = respell([*top.items(), *table.items()], cls, RunOptions)
    if "config" in values or "trust" in values:
        raise UsageError(f"{path} cannot give config or trust; they are flags only.")
    return values


def _from_metadata(
    path: Path, cls: type[RunSettings], given: dict[str, Any], ranks: int, notices: list[str]
) -> dict[str, Any]:
    from baselines_bnn.envs.description import Task

    metadata = read_json_object(path)
    check_stamp(path, metadata, "run")
    with blame_file(path):
        _require_algorithm(path, metadata["algorithm"], cls)
        saved = cls.from_json(metadata["settings"])
    values = {name: getattr(saved, name) for name in declared(cls)}
    if given.get("critic", saved.critic) != saved.critic:  # the other critic brings its own defaults
        values = {"env": saved.env, **saved.changes(metadata.get("ranks", 1))}
    taken = replace(saved, **{name: getattr(cls, name) for name in ("env", "env_wrapper", "critic") if name in given})
    code = Task(taken.env, wrappers=tuple(taken.env_wrapper or ())).foreign_code() + [taken.critic] * (
        ":" in taken.critic
    )
    if code:
        require_trust(given.get("trust", False), path, ", ".join(code), "name that code in flags")
    if metadata.get("ranks", ranks) != ranks:
        notices.append(
            f"{path} ran on {metadata['ranks']} rank(s) and this run has {ranks}, so its numbers will differ."
        )
    return values


def _require_algorithm(path: Path, algorithm: Any, cls: type[RunSettings]) -> None:
    if algorithm != cls.algorithm:
        raise UsageError(f"{path} is for {algorithm}, not for {cls.algorithm}.")
