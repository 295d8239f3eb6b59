"""`envscale merge`: many results into one HDF5 file that loses nothing."""

import argparse
from pathlib import Path

from envscale.analysis.output.console import read_and_tell, tell
from envscale.analysis.reading.masking import masked_document
from envscale.analysis.reading.merged import read_documents, write_merged
from envscale.errors import UsageError
from envscale.system.text import counted


def configure_merge(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="study folder, result or merged file, CSV table")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="a new file, or a merged file that is among the PATHs, to add to it",
    )


def execute_merge(args: argparse.Namespace) -> int:
    results = read_and_tell(args.paths)
    if not results.cells:
        raise UsageError("no results to read")
    if args.output.exists() and not any(map(args.output.samefile, results.merged_files)):
        raise UsageError(
            f"{args.output} exists; give a new name or, to add to a merged file, "
            "name it among the inputs too"
        )
    documents = [each for path in results.merged_files for each in read_documents(path)]
    documents += results.documents
    masked = [(name, masked_document(name, data)) for name, data in documents]
    write_merged(args.output, results.cells, masked)
    left_out = f"; {counted(len(results.problems), 'file')} left out" if results.problems else ""
    tell(f"{counted(len(results.cells), 'cell')} in {args.output}{left_out}")
    return 2 if results.problems else 0
