"""Stands for the package in an interpreter that lacks it. boot.py puts this folder on its path."""

from pathlib import Path

__path__ = [str(Path(__file__).parents[2])]
