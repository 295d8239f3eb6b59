"""The batch script of an array, as submitit writes it."""

from pathlib import Path
from typing import Any

import submitit

from envscale.conf.schema import SlurmConfig
from envscale.slurm.packing import Array


class Executor(submitit.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        return 1  # a plan shows its scripts where there is no Slurm

    def _internal_process_submissions(self, delayed_submissions: list[Any]) -> list[Any]:
        try:
            return super()._internal_process_submissions(delayed_submissions)
        finally:
            # submitit leaves an absolute link to each script, which dangles in a copy of the study.
            for draft in self.folder.glob(".submission_file_*"):
                draft.unlink()

    def script(self, tasks: int) -> str:
        """What `map_array` would send for this many jobs."""
        twin = Executor(self.folder)
        twin.parameters = self.parameters | ({"map_count": tasks} if tasks > 1 else {})
        return twin._make_submission_file_text(twin._submitit_command_str, "")


def executor_for(array: Array, name: str, logs: Path) -> Executor:
    slurm = array.request
    executor = Executor(logs)
    executor.update_parameters(
        job_name=name,
        partition=slurm.partition,
        account=slurm.account,
        qos=slurm.qos,
        constraint=slurm.constraint,
        time=array.minutes,
        nodes=array.nodes,
        ntasks_per_node=1,
        array_parallelism=slurm.max_parallel or len(array.jobs),
        setup=list(slurm.setup) or None,
        stderr_to_stdout=True,
        wckey=None,  # some sites refuse submitit's
        additional_parameters=_other_options(slurm),
        **_resources(array, slurm),
    )
    return executor


def _resources(array: Array, slurm: SlurmConfig) -> dict[str, Any]:
    srun = ["--kill-on-bad-exit=1"]
    if array.cpus is not None:
        # Some releases of srun do not inherit this from sbatch, and then bind to one CPU.
        srun.append(f"--cpus-per-task={array.cpus}")
        return {"cpus_per_task": array.cpus, "mem": slurm.mem, "srun_args": srun}
    # Any other binding, or any --cpus-per-task, narrows the mask below the whole node.
    sized = any(name.startswith("mem-per") for name in slurm.extra)
    memory = slurm.mem or (None if sized else "0")
    return {"exclusive": True, "mem": memory, "srun_args": [*srun, "--cpu-bind=none"]}


def _other_options(slurm: SlurmConfig) -> dict[str, Any]:
    # submitit always asks for a warning signal. The worker watches the clock, so make it harmless.
    options: dict[str, Any] = {"signal": "CONT@1", "export": "ALL"}
    if "no-requeue" not in slurm.extra:
        options["requeue"] = True
    if slurm.reservation:
        options["reservation"] = slurm.reservation
    return options | {name: value or True for name, value in slurm.extra.items()}
