#!/bin/bash
# Trains on several nodes, with one torchrun on each. The arguments are the script and its own:
#   sbatch deploy/slurm/train.sbatch examples/train_digits.py --ref v1 --checkpoints digits-v1
# A job that is preempted, or loses a node, is queued again and goes on from its last checkpoint.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# The token stays in a file: Slurm stores a job's environment.
: "${CORRIE_URL:?Set it to the address of the service.}"
: "${CORRIE_TOKEN_FILE:?Set it to a file that holds a token, and that only you can read.}"
# On each node's own disk. The default is in the home folder, which is often on a network drive.
export CORRIE_CACHE_DIR=${CORRIE_CACHE_DIR:-${TMPDIR:-/tmp}/corrie-$UID}

# This script runs on the first node. Jobs that share it must not share a port.
meeting_point=$(hostname):$((20000 + SLURM_JOB_ID % 10000))

srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" torchrun \
    --nnodes="$SLURM_JOB_NUM_NODES" \
    --nproc-per-node="${SLURM_GPUS_ON_NODE:-1}" \
    --rdzv-backend=c10d \
    --rdzv-id="$SLURM_JOB_ID" \
    --rdzv-endpoint="$meeting_point" \
    "$@"
