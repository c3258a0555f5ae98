"""Process-wide set-up. A command owns its process; a library call leaves its host's threads and GPUs alone."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from baselines_bnn.errors import UsageError
from baselines_bnn.system import compile_cache
from baselines_bnn.system.launcher import rank_on_this_host

_in_command = ContextVar("in_command", default=False)
_device = ContextVar("device", default="/CPU:0")


def prepare_environment() -> None:
    """For commands, before they import NumPy or TensorFlow, which read these once."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # unused under XLA, and it announces itself at any log level
    # With one thread, order XLA's work for the least memory: ranks that share a core share its cache.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_enable_concurrency_optimized_scheduler=false")


@contextmanager
def command() -> Iterator[None]:
    """Within it, the process is ours to set up."""
    prepare_environment()
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def in_command() -> bool:
    return _in_command.get()


@contextmanager
def default_variables(variables: dict[str, str]) -> Iterator[None]:
    """Defaults for an import, which child processes must not inherit."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def collector_paused() -> Iterator[None]:
    """For TensorFlow's import, whose millions of lasting objects take seconds to scan again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def start_tensorflow(device: str = "cpu", needs_keras: bool = True) -> None:
    """For commands: import TensorFlow, and leave this rank one thread, and the CPU or one GPU."""
    prepare_environment()
    if device == "cpu" and "tensorflow" not in sys.modules:
        compile_cache.enable()
    # TensorFlow Probability loads Keras 2 in any case; Keras 3 on top costs two more seconds.
    with collector_paused(), default_variables({} if needs_keras else {"TF_USE_LEGACY_KERAS": "1"}):
        import tensorflow as tf
        import tensorflow_probability  # noqa: F401

        gc.freeze()
    logging.getLogger("tensorflow").setLevel(logging.WARNING)
    if device != "cpu":
        gpu = tf.config.list_physical_devices("GPU")[_gpu_index(device, tf.config.list_physical_devices("GPU"))]
        tf.config.set_visible_devices(gpu, "GPU")
    _limit(hide_gpus=device == "cpu")


def require_eager() -> None:
    import tensorflow as tf

    if not tf.executing_eagerly():
        raise UsageError(
            "Agents cannot be made inside a TensorFlow 1 session or graph, or with eager execution off: "
            "remove those lines, or run the script unedited with baselines-bnn legacy."
        )


def prepare_training(ranks: int) -> None:
    """Ranks share their host, and a command has it to itself: there each gets one thread, and no GPU unless asked."""
    if ranks > 1 or in_command():
        _limit(hide_gpus=_device.get() == "/CPU:0")


@contextmanager
def using(device: str) -> Iterator[None]:
    """Agents that are made within it live on `device`, cpu, gpu or gpu:N, and compute in full float32."""
    import tensorflow as tf

    index = 0 if device == "cpu" or in_command() else _gpu_index(device, tf.config.get_visible_devices("GPU"))
    token = _device.set("/CPU:0" if device == "cpu" else f"/GPU:{index}")
    # TensorFloat-32 rounds a GPU's products to 10 bits, so an update would not see the policy that acted in NumPy.
    rounds = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(rounds and device == "cpu")
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(rounds)
        _device.reset(token)


@contextmanager
def placed() -> Iterator[None]:
    """Around the making of an agent's variables. Its compiled functions run where those are."""
    import tensorflow as tf

    with tf.device(_device.get()):
        yield


def _gpu_index(device: str, gpus: list[object]) -> int:
    index = int(device.partition(":")[2] or rank_on_this_host() % max(len(gpus), 1))
    if index >= len(gpus):
        raise UsageError(f"--device {device} was asked for, but TensorFlow sees {len(gpus)} GPUs.")
    return index


def _limit(hide_gpus: bool) -> None:
    """A program that has already used TensorFlow keeps the set-up that it made."""
    import tensorflow as tf

    try:
        if not tf.config.threading.get_intra_op_parallelism_threads():
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
        if hide_gpus:
            tf.config.set_visible_devices([], "GPU")
        for gpu in tf.config.get_visible_devices("GPU"):  # or the first rank would take all its memory
            tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError:  # "cannot be modified after initialization"
        pass
