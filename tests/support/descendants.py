"""Watch for processes that should be gone."""

import time

import psutil


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_end(processes):
    try:
        eventually(lambda: not any(map(alive, processes)))
    finally:
        for process in filter(alive, processes):
            process.kill()
