#!/usr/bin/env bash
# Runs examples/slurm on a real one-node Slurm, disturbs three of its four tasks, and checks that the merged result is
# that of an undisturbed run. It needs Debian's slurm-wlm, munge and iproute2, and root.
#
#     tests/slurm.sh target/release/ububu
set -euo pipefail

# In namespaces of its own this Slurm has only a loopback, cannot meet a real one, and dies with the script.
if (($$ != 1)); then
    ((EUID == 0)) || exec sudo "$0" "$@"
    exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
hostname localhost
ip link set lo up
# The resolver wants an address other than 127.0.0.1 before it gives any.
ip address add 127.0.0.2/8 dev lo

PATH=$(dirname "$(realpath "$1")"):$PATH
example=$(realpath "$(dirname "$0")/../examples/slurm")
folder=$(mktemp -d)
chmod 755 "$folder"
cd "$folder"
finish() {
    (($? == 0)) || tail -n 20 ./*.log >&2
    jobs -p | xargs -r kill
    wait
    rm -rf "$folder"
}
trap finish EXIT

# Waits until a command succeeds, for at most five minutes.
await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && exit 1; }
        sleep 0.05
    done
}
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
has_state() { [[ $(squeue --noheader --states=all --jobs="$1" --format=%T) == "$2" ]]; }

export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<CONFIGURATION
ClusterName=ububu
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued task is held until its credential expires.
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
CONFIGURATION
mkdir state spool
mungekey --create --keyfile=munge.key
munged --foreground --key-file="$folder/munge.key" --socket="$folder/munge.socket" --pid-file="$folder/munge.pid" \
    --seed-file="$folder/munge.seed" >munged.log 2>&1 &
await test -S munge.socket
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
await node_is_idle

array=$(sbatch --parsable "$example/array.sbatch" "$example/job.toml")
sbatch --quiet --dependency="afterany:$array" --output=merge.log --wrap 'ububu merge part-*.json --csv disturbed.csv'
echo "task 0 is cancelled and requeued, task 1 is preempted, and task 2 nears its time limit"
await test -e part-0.checkpoint
scancel "${array}_0"
await test -e part-1.checkpoint
scontrol requeue "${array}_1"
await test -e part-2.checkpoint
scancel --batch --signal=USR1 "${array}_2"
await has_state "${array}_0" CANCELLED
scontrol requeue "${array}_0"
await queue_is_empty

for task in 0 1 2; do
    grep -q '^error: .*interrupted' "part-$task.log" || { echo "task $task was never interrupted" >&2 && exit 1; }
done
cat merge.log

for task in 0 1 2 3; do
    ububu run "$example/job.toml" --shard "$task/4" --json 'whole-{shard}.json' >>undisturbed.log 2>&1
done
ububu merge whole-*.json --csv undisturbed.csv >>undisturbed.log 2>&1
cmp disturbed.csv undisturbed.csv
echo "the merged result has the same digits as an undisturbed run"
