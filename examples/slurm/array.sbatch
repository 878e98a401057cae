#!/bin/bash
# Runs one shard of a job in each task of a Slurm array. From the folder that is to hold the results:
#
#     sbatch array.sbatch job.toml
#     ububu merge part-*.json --json all.json    # once every task has ended
#
#SBATCH --array=0-3
#SBATCH --cpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --output=part-%a.log
#SBATCH --open-mode=append

# Keep this in step with --array above. It is not read from Slurm, so that `sbatch --array=2` can redo one shard.
shards=4

# The gradients that this shard has taken in all its runs, which is none until it has a checkpoint.
work_done() {
    local part=part-$SLURM_ARRAY_TASK_ID count=
    if [[ -e $part.checkpoint && -e $part.json ]]; then
        count=$(grep -o '"gradient_evaluations": *[0-9]*' "$part.json" | head -n 1 | tr -dc 0-9)
    fi
    echo "${count:-0}"
}
work_before=$(work_done)

ububu run "$1" --shard "$SLURM_ARRAY_TASK_ID/$shards" --threads "$SLURM_CPUS_PER_TASK" \
    --checkpoint 'part-{shard}.checkpoint' --json 'part-{shard}.json' &
run=$!

# USR1 warns of the time limit. TERM comes with preemption, when Slurm itself requeues, or with scancel.
is_out_of_time=false
trap 'is_out_of_time=true; kill -USR1 $run' USR1
trap 'kill -TERM $run' TERM

# A signal ends a wait early, while the checkpoint is still being saved.
while kill -0 $run 2>/dev/null; do wait $run; done
wait $run
code=$?

if $is_out_of_time && ((code == 130)); then
    if (($(work_done) > work_before)); then
        scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    else
        echo "error: the task made no progress within its time limit, so it is not requeued." \
            "Give it more time, or tune once with --save-plan" >&2
        code=1
    fi
fi
exit $code
