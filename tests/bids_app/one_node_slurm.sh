#!/bin/bash
# usage: unshare --net one_node_slurm.sh FOLDER COMMAND...
# Runs COMMAND beside a real one-node Slurm that lives in FOLDER, and waits for its queue to empty.
set -euo pipefail
folder=$1
shift
mkdir -p "$folder"/{state,spool}
ip link set lo up
ip address add 127.0.0.2/8 dev lo
export SLURM_CONF=$folder/slurm.conf
socket=$(mktemp -u)  # a socket's path must be short
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$socket
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=12000
PartitionName=all Nodes=ALL Default=YES State=UP
END
trap 'kill $(jobs -p); wait' EXIT
(umask 077 && head -c 64 /dev/urandom > "$folder/key")
munged --foreground --force --socket "$socket" --key-file "$folder/key" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/seed" 2> "$folder/munged.log" &
for _ in $(seq 100); do [ -S "$socket" ] && break; sleep 0.1; done
slurmctld -D > "$folder/slurmctld.log" 2>&1 &
slurmd -D > "$folder/slurmd.log" 2>&1 &
for _ in $(seq 100); do [ "$(sinfo -h -o%t 2> /dev/null)" = idle ] && break; sleep 0.3; done

"$@"
for _ in $(seq 1200); do [ -z "$(squeue -h)" ] && break; sleep 0.5; done
scontrol --oneliner show jobs > "$folder/jobs.txt"
