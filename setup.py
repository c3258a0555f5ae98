"""Packaging. requirements.txt pins the versions that the tests use."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="baselines_bnn",
    version="2.0.0",
    description="PPO, TRPO and DDPG with an alpha-divergence dropout critic, in TensorFlow 2 and MPI",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["baselines_bnn", "baselines_bnn.*"]),
    package_data={
        "baselines_bnn": [
            "py.typed",
            "experiments/sweeps/*.toml",
            "experiments/tuning/spaces/*.toml",
            "trained/*.npz",
            "legacy/startup/*.py",
        ]
    },
    # TensorFlow has no build for 3.15. Stored models can hold code that runs only on the Python that saved it.
    python_requires=">=3.11,<3.15",
    install_requires=[
        "tensorflow~=2.22.1",
        "tensorflow-probability[tf]~=0.25.0",  # it imports under TensorFlow 2.22 only with this extra
        'setuptools>=68; python_version >= "3.12"',  # for the distutils that TensorFlow Probability imports
        "gymnasium[mujoco]>=1.4,<2",
        "mujoco>=4.2",
        "numpy>=2.1,<2.6",  # TensorFlow 2.22 cannot be imported under NumPy 2.6
        "mpi4py>=4.1",
        "mpich>=5",  # brings mpirun, so that nothing needs root
        "cloudpickle>=3",
        "scipy>=1.15",
        "threadpoolctl>=3.5",
        "pandas>=2.2.2",
        "matplotlib>=3.10",
        "rich>=13",
        "argcomplete>=3.5",
        "joblib>=1.5",  # for the pickles that baselines saved
        "imageio[ffmpeg]>=2.36",
    ],
    extras_require={"onnx": ["tf2onnx>=1.17"], "tune": ["optuna>=5", "tomli-w>=1"], "wandb": ["wandb>=0.32"]},
    entry_points={"console_scripts": ["baselines-bnn = baselines_bnn.cli.main:main"]},
)
