#!/usr/bin/env bash
# The search behind --preset tuned: about ten hours on two cores. It continues from the search.json files beside it.
# Every critic gets the same number of trials, two at a time, so that a search which stops early is balanced.
set -euo pipefail
cd "$(dirname "$0")"

search() { # SPACE TASKS FIRST_SEED TRIALS FINALISTS
  local seed=$3 critic
  for critic in plain alpha ensemble; do
    baselines-bnn tune "${1%-*}" --space "$1.toml" --envs $2 --critic $critic --first_seed $seed --trials "$4" \
      --finalists "$5" $([ "$5" = 0 ] || echo --final_seeds 2) --log_dir "$1-$critic"
    seed=$((seed + 100))
  done
}

for trials in 2 4 6 8 10; do search ddpg-walker Walker2d 100 $trials 0; done
for trials in 2 4 6 8 10; do
  for algorithm in ppo trpo; do search $algorithm "Hopper Walker2d HalfCheetah" 100 $trials 0; done
done
search ppo "Hopper Walker2d HalfCheetah" 100 10 2
# A third finalist, since small differences on Hopper rank TRPO's trials more than large ones elsewhere.
search trpo "Hopper Walker2d HalfCheetah" 100 10 3

# No finalists: the same start wins with all three critics, and one more seed of two trials would take two hours.
for trials in 2 4; do search ddpg "Walker2d Hopper HalfCheetah" 400 $trials 0; done
