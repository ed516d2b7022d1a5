#!/bin/bash
# An extraction on a GPU, with the flow there too; the CPUs only decode. Arguments go to `msf extract`:
#   sbatch extract-gpu.sbatch VIDEOS -o STORE
#SBATCH --job-name=msf-extract-gpu
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@30
exec msf extract --device cuda --flow tvl1-torch "$@"
