"""`envscale topo`"""

import argparse
import json
import sys
from pathlib import Path

from rich.console import Console

from envscale.launcher.hardware import read_topology, save, topology_of
from envscale.launcher.topology import SOURCES, Topology, detect
from envscale.launcher.topology.drawing import draw


def configure(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument(
        "--input",
        metavar="FILE",
        help="another machine: hwloc XML, a synthetic line, or a hardware profile's name or file",
    )
    origin.add_argument(
        "--source", choices=SOURCES, help="how to read this machine (default: the first that works)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a drawing")
    parser.add_argument(
        "--save",
        metavar="FILE",
        type=Path,
        help="also write a hardware profile (DIR/hardware/NAME.yaml) or hwloc XML (NAME.xml)",
    )


def execute(args: argparse.Namespace) -> int:
    topology = detect(args.source) if args.input is None else _described(args.input)
    if args.save:
        save(topology, args.save)
    if args.json:
        print(json.dumps(topology.as_json()))
    else:
        Console().print(draw(topology))
        if args.input is None:
            print(f"Read through {topology.source}.", file=sys.stderr)
    if args.save:
        print(f"Saved {args.save}. {_how_to_use(args.save)}", file=sys.stderr)
    return 0


def _described(text: str) -> Topology:
    """The machine of an XML file, a synthetic line, or a profile's name or file."""
    if text.lower().endswith((".yaml", ".yml")) or (
        text.isidentifier() and not Path(text).is_file()
    ):
        from envscale.conf.config import load_profile  # Hydra takes a moment to load

        return topology_of(load_profile(text))
    return read_topology(text)


def _how_to_use(path: Path) -> str:
    if path.suffix == ".xml":
        return f"Use it with: hardware={path}"
    if path.parent.name == "hardware":
        return f"Use it with: --config-dir {path.parent.parent} hardware={path.stem}"
    return f"Move it into DIR/hardware, and use it with: --config-dir DIR hardware={path.stem}"
