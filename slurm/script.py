"""The batch script of an array, as submitit writes it."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import submitit

from envscale.conf.schema import SlurmConfig
from envscale.slurm.allocation import GRANT_FORMAT, GRANT_VARIABLE, REQUEUE_SUFFIX
from envscale.slurm.packing import Array

_CHECK = """\
_check() { [ "$1" = 0 ] || { echo "slurm.setup failed with status $1: $2" >&2; exit "$1"; }; }"""
# Since Slurm 24.11 a site may have one process that runs out of memory end the whole step.
_BEFORE = f"""\
set +eu
export SLURM_OOM_KILL_STEP=0
_job=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
export {GRANT_VARIABLE}="$(date +%s) $(squeue --noheader --jobs="$_job" --format='{GRANT_FORMAT}')"\
"""
# Before Slurm 24.05, a job that ends within its grace time has failed, and is not requeued.
_AFTER = """\
status=$?
[ "$status" = 0 ] && exit
read -r state preempted < <(squeue --noheader --jobs="$_job" --Format=State,PreemptTime)
if rm {request} 2>/dev/null || [[ $preempted = *[0-9]* ]]; then
  [ "$state" = RUNNING ] && scontrol requeue "$_job"
fi
exit "$status"
"""


class Executor(submitit.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        return 1  # a plan shows its scripts where there is no Slurm

    def script(self, tasks: int) -> str:
        """What `map_array` would send for this many jobs."""
        twin = Executor(self.folder)
        twin.parameters = self.parameters | ({"map_count": tasks} if tasks > 1 else {})
        return twin._make_submission_file_text(self._submitit_command_str, "")


def executor_for(array: Array, name: str, logs: Path) -> Executor:
    slurm = array.request
    words = map(os.path.expanduser, shlex.split(slurm.python or ""))
    executor = Executor(logs, python=shlex.join(words) or None)
    request = f'{shlex.quote(str(logs))}/"$SLURM_JOB_ID"{REQUEUE_SUFFIX}'
    executor.update_parameters(
        job_name=name,
        partition=slurm.partition,
        account=slurm.account,
        qos=slurm.qos,
        constraint=slurm.constraint,
        time=array.minutes,
        nodes=array.nodes,
        array_parallelism=slurm.max_parallel or len(array.jobs),
        setup=[*_checked_setup(slurm), _BEFORE],
        teardown=[_AFTER.format(request=request)],
        stderr_to_stdout=True,
        wckey=None,  # some sites refuse submitit's
        additional_parameters=_other_options(array, slurm),
        **_resources(array, slurm),
    )
    return executor


def _checked_setup(slurm: SlurmConfig) -> Iterator[str]:
    """Not `set -e`: `module` and `conda` cannot bear it, and it lets `a && b` fail unnoticed."""
    if slurm.setup:
        yield _CHECK
    for command in slurm.setup:
        yield command
        yield f"_check $? {shlex.quote(command.splitlines()[0][:80])}"


def _resources(array: Array, slurm: SlurmConfig) -> dict[str, Any]:
    srun = ["--kill-on-bad-exit=1"]
    memory = None if slurm.mem == "none" else slurm.mem
    if array.cpus is not None:
        # Some releases of srun do not inherit this from sbatch, and then bind to one CPU.
        srun.append(f"--cpus-per-task={array.cpus}")
        return {"cpus_per_task": array.cpus, "mem": memory, "srun_args": srun}
    if slurm.mem is None and not any(name.startswith("mem-per") for name in slurm.extra):
        memory = "0"
    # Any other binding, or any --cpus-per-task, narrows the mask below the whole node.
    return {"exclusive": True, "mem": memory, "srun_args": [*srun, "--cpu-bind=none"]}


def _other_options(array: Array, slurm: SlurmConfig) -> dict[str, Any]:
    options = {
        "ntasks": array.nodes,  # one on each; some sites refuse --ntasks-per-node=1
        "signal": "CONT@1",  # submitit always asks for a warning; the worker watches the clock
        "export": "ALL",
        "requeue": "no-requeue" not in slurm.extra,
        "clusters": slurm.cluster,
        "reservation": slurm.reservation,
        "gpus-per-node": slurm.gpus,
    }
    given = {name: value for name, value in options.items() if value}
    return given | {name: value or True for name, value in slurm.extra.items()}
