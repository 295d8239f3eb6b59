"""`envscale topo`"""

import argparse
import json
from pathlib import Path

from rich.console import Console

from envscale.launcher.hardware import read_topology, save, topology_of
from envscale.launcher.topology import SOURCES, Topology, detect
from envscale.launcher.topology.drawing import draw
from envscale.launcher.wording import say


def configure_topo(parser: argparse.ArgumentParser) -> None:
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


def execute_topo(args: argparse.Namespace) -> int:
    topology = detect(args.source) if args.input is None else _described(args.input)
    if args.save:
        save(topology, args.save)
    if args.json:
        print(json.dumps(topology.as_json()))
    else:
        Console().print(draw(topology))
        if args.input is None:
            say(f"Read through {topology.source}.")
    if args.save:
        say(f"Saved {args.save}. Use it with: hardware={args.save}")
    return 0


def _described(text: str) -> Topology:
    """The machine of an XML file, a synthetic line, or a profile's name or file."""
    is_name = text.isidentifier() and not Path(text).is_file()
    if is_name or text.lower().endswith((".yaml", ".yml")):
        from envscale.conf.config import load_profile  # Hydra takes a moment to load

        return topology_of(load_profile(text))
    return read_topology(text)
