#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback. Needs root, and Debian's slurm-wlm and munge.
set -euo pipefail
conf=/etc/slurm/slurm.conf  # job steps look nowhere else
[ ! -e $conf ] || { echo "$conf exists: this machine has a Slurm of its own." >&2; exit 1; }
state=$(mktemp -d)
chmod 755 "$state"
trap 'kill $(jobs -p); wait; rm -rf $conf "$state"' EXIT

host=$(hostname -s)
cat > $conf <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
END

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --socket "$state/munge.socket" --key-file "$state/munge.key" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" &>"$state/munge.log" &
sleep 1
slurmctld -D &>"$state/slurmctld.log" &
slurmd -D &>"$state/slurmd.log" &
timeout 60 bash -c 'until sinfo -h -o %t | grep -q idle; do sleep 1; done' ||
    { tail "$state"/*.log >&2; exit 1; }
"$@"
