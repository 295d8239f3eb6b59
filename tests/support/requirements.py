"""What a test needs from the machine: a skip on a laptop, a failure in CI."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must have it")
    pytest.skip(reason)


def need_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        missing(f"{name} is not installed")
    return path


def need_module(name):
    if importlib.util.find_spec(name) is None:
        missing(f"{name} is not installed")
