"""The exact engine: tasks stepped by the installed MuJoCo itself.

It is faster than a Python env, with the same bytes. Envs share an mjModel and an mjData for each
thread, which keeps those in the cache. The task's code runs in C, in NumPy's order of operations.
MuJoCo's timers are off, and motors.py and tuning.py spare it work that changes no result.
"""
