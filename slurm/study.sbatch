#!/bin/bash
# A whole study in one job on one node, for those who would rather write their own script:
#
#     sbatch study.sbatch DIR [OVERRIDE...]
#
# If DIR already holds a study, as it does after a requeue, this resumes it.
# At its time limit the job is not requeued, and a program has only Slurm's KillWait to save. Send it
# again, or use `envscale submit`, whose jobs stop in time and requeue themselves.

#SBATCH --job-name=envscale
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# One task with the whole node. envscale binds the ranks itself, so it needs no srun.
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --exclusive
#SBATCH --mem=0

# Load modules and activate your environment here.

set -eu
folder=${1:?usage: sbatch study.sbatch DIR [OVERRIDE...]}
shift

if [[ -e $folder/study.json ]]; then
    exec envscale resume -- "$folder"
fi
exec envscale run "$@" "out=$folder"
