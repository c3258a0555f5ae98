"""Starting the running script again on several ranks."""

import subprocess
import sys

from baselines_bnn.errors import TrainingError
from baselines_bnn.system import launcher


def mpi_fork(n: int, bind_to_core: bool = False) -> str:
    """Gives "child" on a rank, and "parent" in the first process once the ranks have ended."""
    if n <= 1 or launcher.launcher_size() > 1:
        return "child"
    command = launcher.mpirun(int(n))
    if bind_to_core:
        command = ["core" if part == "none" else part for part in command]
        command += [] if "core" in command else ["-bind-to", "core"]
    command += [sys.executable, *sys.orig_argv[1:]]
    if status := subprocess.run(command, env=launcher.environment_outside_the_job(int(n)), check=False).returncode:
        raise TrainingError(f"The {n} ranks that mpi_fork started ended with status {status}.")
    return "parent"
