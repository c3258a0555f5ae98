"""python -m studies.ways_in: time each way into the package as a whole process, on a small task and a large one."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from baselines_bnn.cli import flags
from baselines_bnn.cli.failures import run_command
from baselines_bnn.errors import TrainingError
from baselines_bnn.runs.algorithms import ALGORITHMS

_COMMANDS = (*ALGORITHMS, "play", "report", "sweep", "tune", "legacy")
_EPISODES = 200  # as many as `calibrate` plays by default
_ALONE = """
import gymnasium
env = gymnasium.make("{env}")
env.reset(seed=0)
for _ in range({steps}):
    if any(env.step(env.action_space.sample())[2:4]):
        env.reset()
"""
_TRAIN = """
import baselines_bnn
baselines_bnn.train("{algorithm}", "{env}", num_timesteps={steps}, eval_interval=0, log_dir="train")
"""
_LEARN = """
import {gym}
from {package}.{folder} import {module}, defaults
keywords = defaults.paper("{env}", preset="tuned", num_timesteps={steps}, few_actions={few_actions}, seed=0)
{module}.learn(env={gym}.make("{env}"), **keywords)
"""


def ways(algorithm: str, env: str, steps: int, scratch: Path) -> dict[str, list[str]]:
    """Python's arguments for each. The first four do the same training, and the last four use the command's run."""
    folder, module = ALGORITHMS[algorithm].module.split(".")[1:]
    names = dict(locals(), few_actions=env.startswith("Pendulum"))
    script = scratch / "old_script.py"
    script.write_text(_LEARN.format(**names, gym="gym", package="baselines"))
    command, loaded = ["-m", "baselines_bnn"], "import baselines_bnn; agent = baselines_bnn.load('run')"
    return {
        "The command": [
            *command,
            *f"{algorithm} --env {env} --num_timesteps {steps} --eval_interval 0 --log_dir run".split(),
        ],
        "`train`": ["-c", _TRAIN.format(**names)],
        "`learn`": ["-c", _LEARN.format(**names, gym="gymnasium", package="baselines_bnn")],
        "`legacy`": [*command, "legacy", str(script)],
        "Gymnasium alone, as many steps": ["-c", _ALONE.format(**names)],
        "`evaluate`": ["-c", f"{loaded}; baselines_bnn.evaluate(agent, episodes={_EPISODES})"],
        "`play`": [*command, "play", "run", "--episodes", str(_EPISODES)],
        "`calibrate`": ["-c", f"{loaded}; agent.calibrate()"],
        "`report`": [*command, "report", "run", "--out", "report"],
    }


def starts() -> dict[str, list[str]]:
    helps = {f"`{command} --help`": ["-m", "baselines_bnn", command, "--help"] for command in _COMMANDS}
    return helps | {"Importing TensorFlow": ["-c", "import tensorflow, tensorflow_probability"]}


def seconds(arguments: list[str], scratch: Path) -> tuple[float, float]:
    """On the clock and on the CPU, with nothing compiled beforehand."""
    clock, cpu = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cold = os.environ | {"BASELINES_BNN_CACHE": "", "TMPDIR": str(scratch)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=scratch, env=cold, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise TrainingError(f"python {' '.join(arguments)} failed:\n{done.stderr[-2000:]}")
    return time.monotonic() - clock, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    parser = flags.Parser("python -m studies.ways_in", "Time each way in. Keep the machine otherwise idle.")
    parser.add_argument("--algorithm", choices=ALGORITHMS, default="ppo", help="default: %(default)s")
    parser.add_argument("--steps", type=flags.whole_number, default=50_000, help="of training (default: %(default)s)")
    parser.add_argument("--repeats", type=flags.whole_number, default=3, help="rounds (default: %(default)s)")
    parsed = parser.parse(sys.argv[1:])
    times = defaultdict[tuple[str, str], list[tuple[float, float]]](list)
    for env in ("", "Pendulum-v1", "Humanoid-v5") * parsed.repeats:
        with tempfile.TemporaryDirectory() as scratch:
            listed = ways(parsed.algorithm, env, parsed.steps, Path(scratch)) if env else starts()
            for name, arguments in listed.items():
                times[env, name].append(seconds(arguments, Path(scratch)))
    print("| Task | Way in | Seconds | CPU seconds |\n|---|---|--:|--:|")
    for (env, name), rounds in times.items():
        clock, cpu = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {env} | {name} | {clock:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    run_command(main)
