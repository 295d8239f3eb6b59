"""Hydra names an app's folder by the second, so runs that start together would share one.

A program finds this plug-in on its PYTHONPATH. It runs in the program's own interpreter, which may
not have envscale. Hydra 1.0 has no callbacks, and skips it with a warning.
"""

import os
from pathlib import Path
from typing import Any

from hydra.core.config_search_path import ConfigSearchPath
from hydra.experimental.callback import Callback
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf, read_write


class Defaults(SearchPathPlugin):
    """Puts our hydra/output/default.yaml before Hydra's own."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if "ENVSCALE_FOLDER" in os.environ:
            defaults = Path(__file__).parents[1] / "run-defaults"  # a name that no import finds
            search_path.prepend("envscale-run", f"file://{defaults}")


class OwnFolder(Callback):
    """Inside a folder that the app itself names by the time, each run gets its own."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        as_written: Any = OmegaConf.to_container(config.hydra.run)
        if "${now:" in str(as_written["dir"]):
            cell, repeat = Path(os.environ["ENVSCALE_FOLDER"]).parts[-2:]
            with read_write(config.hydra):
                config.hydra.run.dir = f"{as_written['dir']}/{cell}.{repeat}"
