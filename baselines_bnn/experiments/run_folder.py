"""The released place of names that are defined in runs.folder."""

from baselines_bnn.runs.folder import (
    clear,
    inspect_for_resume,
    mark_finished,
    new_folder,
    read_metadata,
    run_files,
    write_metadata,
)
from baselines_bnn.runs.logs import count_lines, rewind_logs, settle_logs

__all__ = [
    "clear",
    "count_lines",
    "inspect_for_resume",
    "mark_finished",
    "new_folder",
    "read_metadata",
    "rewind_logs",
    "run_files",
    "settle_logs",
    "write_metadata",
]
