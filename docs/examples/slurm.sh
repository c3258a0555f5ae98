#!/bin/bash
#SBATCH --ntasks=8 --mem-per-cpu=1500M --time=04:00:00
#SBATCH --requeue --open-mode=append --signal=B:USR1@120
source .venv/bin/activate
${LAUNCHER:-srun --mpi=pmi2} python run_scripts/run_trpo.py --log_dir "logs/$SLURM_JOB_ID" --resume "$@" &
trap 'kill -USR1 $!; wait $! || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait $!
