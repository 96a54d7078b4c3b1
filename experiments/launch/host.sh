#!/bin/bash
# Usage: host.sh install ARGUMENT... | start ATTEMPT COMMAND... | status ATTEMPT | log ATTEMPT | stop
# The side of the TPU launcher that runs on each host. gcloud sends a command again when its
# connection drops, so each of these is safe to repeat.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# The same for every launch, so that relative paths mean the same when a run resumes.
work=$HOME/tcnjax-work
busy="another launch is running on this TPU"
attempt=$here/attempt-${2:-}

# A lock, unlike a process id, means nothing after a reboot.
alive() { [[ -e $1/alive ]] && ! flock --nonblock --shared "$1/alive" true; }

case $1 in
install)
    flock --nonblock "$work.lock" true || { echo "$busy" >&2; exit 1; }
    mkdir -p "$work"
    # What an earlier launch shipped goes, or a data folder would keep files you have removed.
    (cd "$work" && touch "$work.shipped" && xargs -0 rm -f <"$work.shipped")
    (cd "$here/files" && find . -type f -print0 >"$work.shipped")
    cp --recursive --link --force "$here/files/." "$work"
    flock "$here/install.lock" bash "$here/install.sh" "${@:2}"
    ;;
start)
    mkdir "$attempt" 2>/dev/null || exit 0
    exec </dev/null >"$attempt/log" 2>&1 8>"$attempt/alive" 9>"$work.lock"
    # The trainer inherits both locks, and holds them until it ends.
    flock 8
    flock --wait 1 9 || { echo "$busy"; echo 1 >"$attempt/0.status"; exit 0; }
    cd "$work"
    # In a session of its own, it outlives this connection.
    PYTHONUNBUFFERED=1 setsid bash "$here/task.sh" "$attempt" "$here/venv/bin/tcnjax" "${@:3}" &
    echo $! >"$attempt/pid"
    ;;
status)
    # With no process and no record, it was killed, or the host rebooted.
    if alive "$attempt"; then state=running; else state=$(cat "$attempt/0.status" || echo 137); fi
    echo "tcnjax-host $state $(tail -c 400 "$attempt/log" | tr -s '\r' '\n' | tail -n 1)"
    ;;
log)
    printf '== %s\n%s\n' "$HOSTNAME" "$(tail -n 30 "$attempt/log" | sed 's/.*\r//')"
    ;;
stop)
    for attempt in "$here"/attempt-*; do
        alive "$attempt" || continue
        pid=$(cat "$attempt/pid")
        kill -TERM "$pid" || true
        flock --wait 180 "$attempt/alive" true || kill -KILL -- "-$pid"
        flock --wait 30 "$attempt/alive" true
    done
    ;;
esac
