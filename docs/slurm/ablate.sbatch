#!/bin/bash
# As an array, one share of an ablation's trials; as a single job, whatever is left, then the tables and the report.
#   sbatch --array=1-8 ablate.sbatch STORE -o DIR --grid grid.toml
#SBATCH --job-name=msf-ablate
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=02:00:00
exec msf ablate "$@" ${SLURM_ARRAY_TASK_ID:+--shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX"}
