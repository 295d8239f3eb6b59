"""What is read back from the kernel beside each measurement."""

import pytest

from envscale.jobs.evidence import conditions, observe


def machine(root, cpu1_ticks, throttles):
    files = {
        "proc/stat": f"cpu 9 9 9 9 9 9 9 9\ncpu1 {cpu1_ticks}\ncpu10 {cpu1_ticks}\n",
        "sys/devices/system/cpu/cpu1/thermal_throttle/core_throttle_count": f"{throttles}\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return conditions.read_counters([1], root)


def test_other_processes_the_hypervisor_and_heat_are_told_apart(tmp_path):
    before = machine(tmp_path, "10 0 0 10 0 0 0 0", throttles=2)
    after = machine(tmp_path, "70 0 20 20 0 0 0 10", throttles=5)
    found = conditions.during([(before, after)] * 2, own_share=0.5)
    assert (found.foreign_share, found.steal_share) == pytest.approx((0.3, 0.1))
    assert found.thermal_throttles == 6


def test_a_machine_that_tells_nothing_gives_none_and_not_zero(tmp_path):
    counters = conditions.read_counters([0], tmp_path)
    found = conditions.during([(counters, counters)], own_share=1.0)
    assert found.foreign_share is found.throttled_seconds is found.thermal_throttles is None
    assert conditions.frequency_mhz([0], tmp_path) is None


def test_only_the_pages_of_the_buffers_are_counted():
    numa_maps = (
        "1000 default file=/lib/libc.so mapped=90 N0=90\n"
        "5000 prefer:1 anon=12 N0=2 N1=10 kernelpagesize_kB=4\n"
        "9000 prefer:1 anon=7 N1=7 kernelpagesize_kB=4\n"
    )
    found = observe.pages_by_node(numa_maps, [0x5008, 0x6000, 0x9000])
    assert found == ("prefer:1", {"0": 2, "1": 17})
    assert observe.pages_by_node("", [0x5008]) == ("", {})
