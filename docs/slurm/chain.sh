#!/bin/bash
# Submits an extraction array, then an ablation array, then the merge. Run it on a node that has a network:
#   chain.sh VIDEOS STORE DIR [options of `msf ablate`]
# JOBS sets the size of the arrays, PRESET the preset, and RESOURCES any options of sbatch.
set -euo pipefail
here=$(dirname "$0") videos=$1 store=$2 results=$3
shift 3
read -ra resources <<<"${RESOURCES:-}"
submit() { sbatch --parsable --kill-on-invalid-dep=yes "${resources[@]}" "$@" | cut -d';' -f1; }
array=--array=1-${JOBS:-4} preset=--preset=${PRESET:-default}

msf fetch-weights "$preset"
extraction=$(submit "$array" "$here/extract.sbatch" "$videos" -o "$store" "$preset" --max-failed 0.05)
trials=$(submit "$array" --dependency="afterok:$extraction" "$here/ablate.sbatch" "$store" -o "$results" "$@")
submit --dependency="afterok:$extraction,afterany:$trials" "$here/ablate.sbatch" "$store" -o "$results" "$@"
