#!/bin/bash
# Usage: task.sh FOLDER COMMAND...
# Runs one process and keeps its exit status in FOLDER. gcloud and srun each report one status
# for all hosts, which can hide one host's bad input behind its peers' aborts.
record=$1/${SLURM_PROCID:-0}
shift

"$@" &
child=$!
trap 'signalled=1; kill -TERM $child 2>/dev/null' TERM
signalled=1
# A signal ends the wait while the process is still saving.
while [[ $signalled ]]; do
    signalled=
    wait $child
    status=$?
done
echo $status >"$record.partial" && mv "$record.partial" "$record.status"
exit $status
