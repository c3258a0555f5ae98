"""A run's folder. The run lists its files in metadata.json before it writes them, and touches no others."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from baselines_bnn.envs.names import OBJECT
from baselines_bnn.errors import BaselinesError, SavedFileError, UsageError
from baselines_bnn.runs.metadata import read_metadata
from baselines_bnn.storage.archives import blame_file
from baselines_bnn.storage.files import read_json_object, write_json
from baselines_bnn.training.settings import RunSettings

_OF_A_RUN = re.compile(
    r"log\.txt|progress\.csv|\d+\.monitor\.csv|(model|best)\.npz|tb/events\.out\.tfevents\.[^/]+"
    r"|checkpoint/(latest\.json|\d+/(rank\d+|best)\.npz)"
)


def new_folder(settings: RunSettings) -> Path:
    task = settings.env.partition(OBJECT)[0].rpartition(":")[2]
    named = re.sub(r"[^\w.-]", "_", f"{settings.algorithm}-{task}-{settings.critic}")[:150]
    stem = f"{named}-seed{settings.seed}-{datetime.now():%Y%m%d-%H%M%S}"
    folder, attempt = Path("logs", stem), 1
    while True:
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:
            attempt += 1
            folder = Path("logs", f"{stem}-{attempt}")


class RunFolder:
    """Only one process may use it at a time. Making it changes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata = read_metadata(path) if os.path.lexists(path / "metadata.json") else {}
        with blame_file(path / "metadata.json"):
            self.files: list[str] = list(self.metadata["files"] if "files" in self.metadata else self._inferred())
            for name in self.files:
                self._require_inside(name)

    def _inferred(self) -> list[str]:
        """Up to format 2, a run did not list its files."""
        if not self.metadata:
            return []
        ranks = range(max(start["ranks"] for start in self.metadata["starts"]))
        names = ["log.txt", "progress.csv", "model.npz", "best.npz", "checkpoint/latest.json"]
        names += [f"{rank}.monitor.csv" for rank in ranks]
        names += [f"tb/{path.name}" for path in self.path.glob("tb/events.out.tfevents.*")]
        with suppress(BaselinesError, OSError, KeyError):
            serial = read_json_object(self.path / "checkpoint/latest.json")["serial"]
            names += [f"checkpoint/{serial}/{name}.npz" for name in ("best", *(f"rank{rank}" for rank in ranks))]
        return names

    def _require_inside(self, name: str) -> None:
        if not _OF_A_RUN.fullmatch(name):
            raise SavedFileError(f"{self.path} names the file {name!r} as its run's, but no run writes such a file.")
        if (self.path / name).resolve() != self.path.resolve() / name:
            raise UsageError(f"{self.path / name} leads through a link, and a run writes only inside its own folder.")

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to write over a file that the run did not write."""
        for name in names:
            self._require_inside(name)
            if name not in self.files and os.path.lexists(self.path / name):
                raise UsageError(f"{self.path / name} was not written by this run: move it, or choose another folder.")

    def claim(self, *names: str) -> None:
        self.require_free(names)
        self.files = list(dict.fromkeys([*self.files, *names]))
        self.update()

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that are the run's, and any subfolder that this leaves empty."""
        gone = [name for name in names if name in self.files]
        self.remove_partials(gone)
        for name in gone:
            (self.path / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (self.path / parent).rmdir()
        self.files = [name for name in self.files if name not in gone]
        if gone:
            self.update()

    def remove_partials(self, names: Iterable[str]) -> None:
        """What a crash left of these files while they were being written."""
        for path in (self.path / name for name in names):
            for partial_file in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.partial"):
                partial_file.unlink()

    def named(self, prefix: str) -> list[str]:
        return [name for name in self.files if name.startswith(prefix)]

    def update(self, **entries: object) -> None:
        self.metadata = self.metadata | entries | {"files": self.files}
        write_json(self.path / "metadata.json", self.metadata)
