#!/bin/sh
# Drains a node that no longer has what its site profile expects. In slurm.conf: Epilog=/etc/slurm/epilog.sh
#
# Slurm gives an epilog no PATH, so adapt the three lines below.
export PATH="${PATH:+$PATH:}/opt/rocprof-harness/bin:/opt/rocm/bin:/usr/bin:/bin"
site=${HARNESS_SITE:-/etc/slurm/site.json}
seconds=${HARNESS_SECONDS:-45}

findings=$(timeout --kill-after=5 "$seconds" rocprof-harness doctor --site "$site" 2>&1)
status=$?
case $status in
  0) exit 0 ;;
  1) reason=$(printf '%s\n' "$findings" | head -n 1) ;;
  124 | 137) reason="the check of the GPUs did not end within $seconds s" ;;
  *)
    # A wrong profile or a broken installation of the harness would drain every node, so it is only logged.
    logger --stderr --tag rocprof-harness -- "exit status $status: $findings"
    exit 0
    ;;
esac

# If this fails, so does the epilog, and Slurm drains the node with a reason of its own.
scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="rocprof-harness: $reason"
