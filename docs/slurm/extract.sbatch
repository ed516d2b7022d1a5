#!/bin/bash
# One share of an extraction. Arguments go to `msf extract`:
#   sbatch --array=1-20 extract.sbatch VIDEOS -o STORE
# Submit it again after a time-out: it does only what is left.
#SBATCH --job-name=msf-extract
#SBATCH --array=1-4
#SBATCH --cpus-per-task=4
#SBATCH --mem=6G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@30
exec msf extract "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX"
