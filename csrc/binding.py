"""Write the cffi module's C source: python binding.py OUTPUT.c API_HEADER..."""

import re
import sys
from pathlib import Path

from cffi import FFI

PUBLIC = Path(__file__).with_name("include") / "envscale"
# What cffi cannot read: preprocessor lines and inline functions.
UNREADABLE = re.compile(r"^#[^\n]*|^static inline .*?^}", re.MULTILINE | re.DOTALL)


def main(output: str, *headers: str) -> None:
    public = "".join((PUBLIC / name).read_text() for name in ("random.h", "family.h"))
    declarations = "\n".join(Path(header).read_text() for header in headers)
    builder = FFI()
    builder.cdef(UNREADABLE.sub("", public) + declarations)
    builder.set_source("envscale._native", f'#include "envscale/family.h"\n{declarations}')
    builder.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
