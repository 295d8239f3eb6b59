"""The tasks in C. `registry` lists them, and `envscale.families` makes one from its entry.

A family is a module with `create(env_id, **kwargs) -> Task`, and imports its simulator only then:

- The id is the registry's. `kwargs` are the user's over those of Gymnasium's spec,
  `max_episode_steps` and `render_mode` included.
- It raises `TypeError` or `ValueError` for what the reference would refuse too, and
  `UnsupportedError` for what only C cannot do.
- It checks the task against the installed reference before it returns.
"""
