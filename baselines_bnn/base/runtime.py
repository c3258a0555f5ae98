"""Process-wide set-up of TensorFlow: one math thread, no GPU unless asked, no start-up messages."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from baselines_bnn.base.errors import UsageError

_device_chosen = False


def prepare_environment() -> None:
    """For commands, before they import NumPy or TensorFlow, which read these once."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # unused under XLA, and it announces itself at any log level
    # With one thread, order XLA's work for the least memory: ranks that share a core share its cache.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_enable_concurrency_optimized_scheduler=false")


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


def start_tensorflow(device: str = "cpu", local_rank: int = 0, needs_keras: bool = True) -> None:
    """For commands: import TensorFlow, and put this rank on the CPU or on one GPU."""
    prepare_environment()
    gc.disable()  # the import makes millions of lasting objects; scanning them again and again takes seconds
    # TensorFlow Probability loads Keras 2 in any case; Keras 3 on top costs two more seconds.
    with default_variables({} if needs_keras else {"TF_USE_LEGACY_KERAS": "1"}):
        import tensorflow as tf
        import tensorflow_probability  # noqa: F401

    logging.getLogger("tensorflow").setLevel(logging.WARNING)
    gc.freeze()
    gc.enable()
    if device != "cpu":
        gpus = tf.config.list_physical_devices("GPU")
        index = int(device.partition(":")[2] or local_rank % max(len(gpus), 1))
        if index >= len(gpus):
            raise UsageError(f"--device {device} was asked for, but TensorFlow sees {len(gpus)} GPUs.")
        tf.config.set_visible_devices(gpus[index], "GPU")
        tf.config.experimental.set_memory_growth(gpus[index], True)
        tf.config.experimental.enable_tensor_float_32_execution(False)
        global _device_chosen
        _device_chosen = True
    limit_tensorflow()


def limit_tensorflow() -> None:
    """One math thread, and the CPU. A program that has already used TensorFlow keeps the set-up that it made."""
    import tensorflow as tf

    try:
        if not tf.config.threading.get_intra_op_parallelism_threads():
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
        if not _device_chosen:
            tf.config.set_visible_devices([], "GPU")
    except RuntimeError:  # "cannot be modified after initialization"
        pass
