#!/bin/bash
# An extraction on a GPU, which the CPUs feed with frames and flow. Arguments go to `msf extract`:
#   sbatch extract-gpu.sbatch VIDEOS -o STORE
#SBATCH --job-name=msf-extract-gpu
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@30
exec msf extract --device cuda "$@"
