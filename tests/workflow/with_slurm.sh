#!/bin/bash
# Run a command beside a one-machine SLURM with two CPUs and one stand-in GPU, then stop it:
#
#   sudo tests/workflow/with_slurm.sh sinfo
#
# Needs Debian's slurm-wlm, munge and iproute2. Everything runs in private network and mount
# namespaces, so there is only loopback, and the machine's own SLURM settings are untouched.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
    exec unshare --net --mount bash "$0" --inside "$@"
fi
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo # with a single address, SLURM cannot resolve 127.0.0.1
state=$(mktemp -d)
chmod 755 "$state"
mount --bind "$state" /etc/slurm # SLURM_CONF would not reach a job's own srun
host=$(hostname -s)

cat >"$state/slurm.conf" <<CONF
ClusterName=loopback
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=12000 Gres=gpu:1
PartitionName=cpu Nodes=ALL Default=YES State=UP
PartitionName=gpu Nodes=ALL State=UP
CONF
echo "Name=gpu File=/dev/null" >"$state/gres.conf"

daemons=()
stop() {
    scancel --user root || true
    for daemon in "${daemons[@]}"; do
        kill "$daemon" && wait "$daemon" || true
    done
    umount /etc/slurm
    rm -rf "$state"
}
trap stop EXIT

start() {
    "$@" >"$state/$1.log" 2>&1 &
    daemons=("$!" "${daemons[@]}") # the last one started is stopped first
}
await() {
    for _ in $(seq 60); do
        "$@" && return
        sleep 0.5
    done
    tail "$state"/*.log >&2
    echo "SLURM did not start." >&2
    exit 1
}
node_is_idle() { [ "$(sinfo --noheader --format %t --partition cpu 2>/dev/null)" = idle ]; }

mungekey --create --keyfile "$state/munge.key"
start munged --foreground --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munge.seed"
await test -S "$state/munge.socket"
start slurmctld -D
start slurmd -D
await node_is_idle
"$@"
