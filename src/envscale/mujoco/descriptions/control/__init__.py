"""dm_control's tasks: a module per domain, whose `TASKS` has a task under each name.

A text in its place says why the task runs only on the process engine.
"""
