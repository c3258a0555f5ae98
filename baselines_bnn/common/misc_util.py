"""Seeding, flags and zipping, under baselines' names."""

import argparse
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from baselines_bnn.system.launcher import launcher_rank


def zipsame(*seqs: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    lengths = [len(seq) for seq in seqs]
    if len(set(lengths)) > 1:
        raise AssertionError(f"zipsame needs sequences of one length, not {lengths}.")  # the type that baselines raised
    return zip(*seqs, strict=True)


def boolean_flag(parser: argparse.ArgumentParser, name: str, default: bool = False, help: str | None = None) -> None:
    """Define --name and --no-name."""
    parser.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, default=default, help=help)


def set_global_seeds(i: int | None) -> None:
    """Seed TensorFlow, NumPy and `random` with i + 1000 · rank. None seeds them from the system."""
    import tensorflow as tf

    seed = None if i is None else (int(i) + 1000 * launcher_rank()) % 2**32
    tf.random.set_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
