#!/bin/bash
# Usage: sbatch [options] job.sh FOLDER RETRIES RETRY_STATUSES COMMAND...
folder=$1 retries=$2 retry_statuses=$3
shift 3
restarts=${SLURM_RESTART_COUNT:-0}
attempt=$folder/attempt-$SLURM_JOB_ID-$restarts
mkdir -p "$attempt"

# The checkout must not stand in for the wheel.
unset PYTHONPATH
export PYTHONUNBUFFERED=1
# From Slurm 22.05, srun does not take this over from sbatch.
[[ $SLURM_CPUS_PER_TASK ]] && export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# When one task ends, the rest get ten minutes to finish saving.
# SIGTERM to this shell is left to end it, so that scancel never leads to a requeue.
srun --kill-on-bad-exit=0 --wait=600 \
    bash "$folder/task.sh" "$attempt" "$folder/venv/bin/tcnjax" "$@"
status=$?
((status == 0)) && exit 0

for each in $(cat "$attempt"/*.status 2>/dev/null) $status; do
    [[ ,0,$retry_statuses, == *,$each,* ]] || exit "$each"
done
if ((restarts < retries)); then
    echo "launch: status $status, requeueing" >&2
    scontrol requeue "$SLURM_JOB_ID"
else
    echo "launch: status $status, giving up after $restarts restarts" >&2
fi
exit $status
