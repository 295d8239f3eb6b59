"""The native tasks: a module or package per family.

Each has `ids() -> Collection[str]` and `create(env_id, **kwargs) -> Task`, and imports its
simulator only in `create`. `kwargs` are the user's, `max_episode_steps` and `render_mode` included.
"""
