"""Write the cffi module's C source: python binding.py OUTPUT.c API_HEADER..."""

import sys
from pathlib import Path

from cffi import FFI

OPAQUE_TYPES = "typedef struct es_family { ...; } es_family;"


def main(output: str, *headers: str) -> None:
    declarations = "\n".join(Path(header).read_text() for header in headers)
    builder = FFI()
    builder.cdef(OPAQUE_TYPES + declarations)
    builder.set_source("envscale._native", f'#include "envscale/family.h"\n{declarations}')
    builder.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
