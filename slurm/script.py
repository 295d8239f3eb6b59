"""The batch script of an array, as submitit writes it."""

import math
import os
import re
import shlex
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import DelayedSubmission, JobPaths

from envscale.slurm.allocation import GRANT_FORMAT, GRANT_VARIABLE, REQUEUE_SUFFIX
from envscale.slurm.commands import SlurmError, one_line
from envscale.slurm.config import SlurmConfig
from envscale.slurm.packing import Array
from envscale.study.masking import Secrets, secrets_in_environment

# sbatch's own answer, that of a site's wrapper which adds --parsable, and a wrapper's own words.
_JOB_ID_PATTERNS = (r"Submitted batch job (\d+)", r"^ *(\d+)(?:;\S+)? *$", r"\bjob (\d+)")
_CHECK = """\
_check() { [ "$1" = 0 ] || { echo "slurm.setup failed with status $1: $2" >&2; exit "$1"; }; }"""
# Since Slurm 24.11 a site may have one process that runs out of memory end the whole step.
# If SIGTERM ended this shell, srun and the step would be killed with it, before KillWait is up.
_BEFORE = f"""\
set +eu
trap : TERM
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
        """What `send` would send for this many jobs."""
        return self._sized(tasks)._make_submission_file_text(self._submitit_command_str, "")

    def send(self, tasks: Sequence[Callable[[], None]]) -> list[str]:
        """Returns the jobs' ids. `map_array` would read sbatch's answer without this class."""
        self.folder.mkdir(0o700, exist_ok=True)  # the scripts hold `slurm.setup`
        drafts = [self.folder / f"{uuid.uuid4().hex}.pkl" for _ in tasks]
        try:
            for task, draft in zip(tasks, drafts, strict=True):
                DelayedSubmission(task).dump(draft)
            array = self._sized(len(tasks))._submit_command(self._submitit_command_str).job_id
            ids = [array] if len(tasks) == 1 else [f"{array}_{n}" for n in range(len(tasks))]
            for job_id, draft in zip(ids, drafts, strict=True):
                JobPaths(self.folder, job_id).move_temporary_file(draft, "submitted_pickle")
        finally:
            # submitit leaves an absolute link to each script, which dangles in a copy of the study.
            for leftover in (*drafts, *self.folder.glob(".submission_file_*")):
                leftover.unlink(missing_ok=True)
            for script in self.folder.glob("*.sh"):
                script.chmod(0o600)
        return ids

    def _sized(self, tasks: int) -> "Executor":
        twin = Executor(self.folder)
        twin.parameters = self.parameters | ({"map_count": tasks} if tasks > 1 else {})
        return twin

    @staticmethod
    def _get_job_id_from_submission_command(string: bytes | str) -> str:
        answer = os.fsdecode(string)
        for pattern in _JOB_ID_PATTERNS:
            if found := re.search(pattern, answer, re.MULTILINE):
                return found[1]
        raise SlurmError(
            f"sbatch gave no job id, only {one_line(answer)[:200]!r}, so a job that it queued "
            "will fail; put Slurm's own sbatch first on the PATH, and resume"
        )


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
        time=0 if array.minutes == math.inf else array.minutes,  # 0 is Slurm's "no limit"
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
    secrets = Secrets(known=secrets_in_environment())
    for command in slurm.setup:
        yield command
        shown = secrets.masked_output(command).splitlines()[0][:80]  # `status` prints it
        yield f"_check $? {shlex.quote(shown)}"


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
        "nodelist": slurm.nodelist,
        "gpus-per-node": slurm.gpus,
    }
    given = {name: value for name, value in options.items() if value}
    return given | {name: value or True for name, value in slurm.extra.items()}
