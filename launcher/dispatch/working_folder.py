"""The folder where a study was made. Its relative paths and the user's modules are found there."""

import os

from envscale.study.folder import Study
from envscale.study.spec import CellSpec


def enter_working_folder(study: Study) -> str:
    """Returns why that cannot be done, if it cannot.

    The study's own folder then stands in, where no file can be mistaken for one of the user's.
    """
    try:
        os.chdir(study.origin.directory)
    except OSError as error:
        os.chdir(study.folder)
        return (
            f"cannot enter its working folder {study.origin.directory}: {error.strerror}; "
            "bring that back, or put a symbolic link there, and resume"
        )
    return ""


def needs_working_folder(cell: CellSpec) -> bool:
    """A stock env runs anywhere, as in a study that was copied from another machine."""
    return bool(cell.command) or ":" in cell.env.id
