#!/usr/bin/env bash
# Gives a priority to the job whose X11 window has the focus, and gives the job its own priority
# back when the focus leaves or this script ends. It needs xprop and jq.
#
#   follow-focus.sh [PRIORITY]        the default is high; CEDE_DIR names the board
set -uo pipefail

priority=${1:-high}
raised_pid='' its_priority=''

restore() {
    [[ $raised_pid ]] && cede set "$raised_pid" --priority="$its_priority" 2>/dev/null
    raised_pid=''
}

raise() {
    local pid report
    pid=$(xprop -id "$1" _NET_WM_PID 2>/dev/null) && [[ $pid =~ \ ([0-9]+)$ ]] || return 0
    # Most windows belong to no job.
    report=$(cede set "${BASH_REMATCH[1]}" --priority="$priority" --json 2>/dev/null) || return 0
    raised_pid=$(jq .pid <<<"$report")
    its_priority=$(jq .previous.priority <<<"$report")
}

for tool in cede jq xprop; do
    command -v $tool >/dev/null || { echo "$0: $tool is not in PATH" >&2 && exit 1; }
done
# The empty name fits no job, so only a mistake in the priority gives status 2.
complaint=$(cede set '' --priority="$priority" 2>&1)
(($? == 2)) && echo "$complaint" >&2 && exit 2

exec 3< <(exec xprop -root -spy _NET_ACTIVE_WINDOW)
spy=$! status=1
# A signal only ends the input, so that it cannot come between a change and the note of it.
trap 'status=0; kill $spy 2>/dev/null' HUP INT TERM

while read -r line <&3; do
    restore
    [[ $line =~ \ ([0-9][0-9a-fx]*) ]] && raise "${BASH_REMATCH[1]}"
done
restore
exit $status
