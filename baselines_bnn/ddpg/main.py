"""python -m baselines_bnn.run with --alg ddpg."""

import sys

if __name__ == "__main__":
    from baselines_bnn import run
    from baselines_bnn.cli.failures import run_script

    run_script(lambda: run.main(["--alg", "ddpg", *sys.argv[1:]]))
