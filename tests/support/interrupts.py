"""Something that happens before a chosen line of envscale's Python, as a signal handler can."""

import sys
from pathlib import Path

import envscale

PACKAGE = str(Path(envscale.__file__).parent)


def raise_interrupt():
    raise KeyboardInterrupt


def at_line(number, call, handler=raise_interrupt):
    """Run `call`, and `handler` before its line of this number. Returns whether it got so far."""
    seen = 0

    def trace(frame, event, _):
        nonlocal seen
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line" and (seen := seen + 1) == number + 1:
            handler()
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(earlier)
    return seen > number
