"""Training loops with one fault each: python planted_loops.py NAME. They run until stopped."""

import hashlib
import multiprocessing
import os
import signal
import sys
import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def serve(connection):
    while True:
        burn(connection.recv())
        connection.send(None)


def start_workers(target=serve):
    context, connections = multiprocessing.get_context("fork"), []
    for _ in range(2):
        ours, theirs = context.Pipe()
        context.Process(target=target, args=(theirs,), daemon=True).start()
        connections.append(ours)

    def step(*seconds):
        for connection, each in zip(connections, seconds, strict=True):
            connection.send(each)
        for connection in connections:
            connection.recv()

    return step


def healthy():
    step = start_workers()
    while True:
        step(0.5, 0.5)


def masked():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    healthy()


def learner():
    step = start_workers()
    while True:
        for _ in range(20):
            step(0.001, 0.001)
        burn(0.8)


def inference():
    step = start_workers()
    while True:
        burn(0.003)
        step(0.0001, 0.0001)


def straggler():
    step = start_workers()
    while True:
        step(0.02, 0.001)


def cheap():
    step = start_workers()
    while True:
        step(0, 0)


def locked():
    lock = multiprocessing.Lock()

    def serve_in_turn(connection):
        while True:
            seconds = connection.recv()
            with lock:
                burn(seconds)
            connection.send(None)

    step = start_workers(serve_in_turn)
    while True:
        step(0.005, 0.005)


def threads():
    def hash_for_ever():
        data = bytes(1_000_000)
        while True:
            hashlib.sha512(data)

    def crowd(connection):
        for _ in range(3 * len(os.sched_getaffinity(0))):
            threading.Thread(target=hash_for_ever, daemon=True).start()
        connection.recv()

    start_workers(crowd)
    time.sleep(600)


def pool_learner(num_threads=2):
    import envscale

    with envscale.make("Acrobot-v1", 4096, num_threads=num_threads) as envs:
        envs.reset(seed=0)
        actions = envs.action_space.sample()
        while True:
            end = time.monotonic() + 0.14
            while time.monotonic() < end:
                envs.step(actions)
            burn(0.86)


def pool_of_one_thread():
    pool_learner(num_threads=1)


def timed():
    from envscale.diagnose import Timer

    timer = Timer()
    while True:
        with timer.env:
            time.sleep(0.01)
        with timer.inference:
            time.sleep(0.08)  # as on a GPU: from outside it looks idle


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    globals()[sys.argv[1]]()
