"""How the placement that a rank read back from the kernel differs from the planned one."""

from collections.abc import Iterator

from envscale.study.sample import ObservedPlacement, ObservedThread
from envscale.study.spec import PlannedPlacement
from envscale.system.cpu_list import format_list

# A mapping can hold a few pages from before the policy was set.
_STRAY_PAGE_SHARE = 0.01
_THREADS_NAMED = 3
_KERNEL_POLICIES = {"preferred": "prefer:{}", "bind": "bind:{}", "interleave": "interleave:{}"}


def find_mismatches(planned: PlannedPlacement, observed: ObservedPlacement) -> tuple[str, ...]:
    threads = [text for thread in observed.threads if (text := _misplaced(planned, thread))]
    if len(threads) > _THREADS_NAMED + 1:
        threads[_THREADS_NAMED:] = [f"{len(threads) - _THREADS_NAMED} more threads are misplaced"]
    return (*threads, *_memory_mismatches(planned, observed))


def _misplaced(planned: PlannedPlacement, thread: ObservedThread) -> str | None:
    mask = format_list(thread.cpus)
    if planned.pin_threads and thread.worker is not None:
        home = planned.cpus[thread.worker : thread.worker + 1]
        if thread.cpus != home:
            return f"worker {thread.worker} may run on CPUs {mask}, not just on {format_list(home)}"
    elif not set(thread.cpus) <= set(planned.cpus):
        return f"thread {thread.name!r} may run on CPUs {mask}, beyond {format_list(planned.cpus)}"
    return None


def _memory_mismatches(planned: PlannedPlacement, observed: ObservedPlacement) -> Iterator[str]:
    if not planned.memory_nodes:
        return
    nodes = format_list(planned.memory_nodes)
    policy = _KERNEL_POLICIES.get(planned.memory_policy, "").format(nodes)
    if policy and observed.memory_policy not in ("", policy):
        yield f"the memory policy is {observed.memory_policy}, not {policy}"
    pages = {int(node): count for node, count in observed.buffer_pages.items() if count}
    strays = {node: count for node, count in pages.items() if node not in planned.memory_nodes}
    share = sum(strays.values()) / max(1, sum(pages.values()))
    if share > _STRAY_PAGE_SHARE:
        yield f"{share:.0%} of the buffers' pages are on node {format_list(strays)}, not {nodes}"
