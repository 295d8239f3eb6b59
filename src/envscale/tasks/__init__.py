"""The tasks in C: a module or package per family, listed in `envscale.tasks.registry`.

Each imports its simulator only when it is asked for a task, and has:

- `create(env_id, **kwargs) -> Task`. The id is the registry's, and `kwargs` are the user's over
  those of Gymnasium's spec, `max_episode_steps` and `render_mode` included.
- Optionally `translate(spec) -> (env_id, kwargs)`, where a spec's entry point does not tell which
  task it is.
"""
