"""Registers the library's handler with XLA, by the layouts in the installed jaxlib's header."""

import functools
import re
from pathlib import Path
from typing import Any

import cffi
import jax

from envscale._native import ffi, lib

_TARGET = "envscale_pool"
_MEMBERS = {  # of es_xla_abi
    "frame_extension": "CallFrame.extension_start",
    "frame_api": "CallFrame.api",
    "frame_argument_count": "CallFrame.args.size",
    "frame_arguments": "CallFrame.args.args",
    "frame_result_count": "CallFrame.rets.size",
    "frame_results": "CallFrame.rets.rets",
    "frame_attributes": "CallFrame.attrs.attrs",
    "buffer_data": "Buffer.data",
    "buffer_rank": "Buffer.rank",
    "buffer_dimensions": "Buffer.dims",
    "array_data": "Array.data",
    "extension_type": "Metadata_Extension.extension_base.type",
    "extension_metadata": "Metadata_Extension.metadata",
    "metadata_version_size": "Metadata.api_version.struct_size",
    "metadata_major": "Metadata.api_version.major_version",
    "metadata_minor": "Metadata.api_version.minor_version",
    "metadata_traits": "Metadata.traits",
    "metadata_state": "Metadata.state_type_id.type_id",
    "api_create_error": "Api.XLA_FFI_Error_Create",
    "error_message": "Error_Create_Args.message",
    "error_status": "Error_Create_Args.errc",
}
# cffi has no preprocessor, so these do the work of the header's few macros.
_REWRITES = (
    (r"(?s)/\*.*?\*/|//[^\n]*", ""),
    (r"(?s)#ifdef __cplusplus.*?#endif", ""),
    (r"(?m)^#(?!define XLA_FFI_API_M)(.*\\\n)*.*", ""),
    (r"XLA_FFI_DEFINE_STRUCT_TRAITS\(\s*(\w+),\s*\w+\)", r"typedef struct \1 \1"),
    (r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\)", r"void *\1"),
    (r"(?m)^const XLA_FFI_Api\* XLA_FFI_GetApi.*", ""),
)


@functools.cache
def target() -> str:
    """The name to give `jax.ffi.ffi_call`."""
    try:
        handler = lib.es_xla_handler(ffi.new("es_xla_abi *", _installed_abi()))
        if not handler:
            raise ValueError("its errors are too large")
    except (OSError, ValueError, KeyError, AttributeError, cffi.CDefError, cffi.FFIError) as error:
        raise RuntimeError(
            f"envscale cannot read the foreign-function interface of JAX {jax.__version__} "
            f"({error}): install a version from 0.10 to 0.12"
        ) from error
    jax.ffi.register_ffi_target(
        _TARGET, jax.ffi.pycapsule(int(ffi.cast("uintptr_t", handler))), platform="cpu"
    )
    return _TARGET


def _installed_abi() -> dict[str, int]:
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    for pattern, replacement in _REWRITES:
        header = re.sub(pattern, replacement, header)
    xla = cffi.FFI()
    xla.cdef(header, override=True)
    constants: Any = xla.dlopen(None)
    if constants.XLA_FFI_API_MAJOR != 0:
        raise ValueError(f"it has version {constants.XLA_FFI_API_MAJOR}")
    return {
        "major_version": constants.XLA_FFI_API_MAJOR,
        "minor_version": constants.XLA_FFI_API_MINOR,
        "metadata_type": constants.XLA_FFI_Extension_Metadata,
        "error_code": constants.XLA_FFI_Error_Code_FAILED_PRECONDITION,
        "version_size": xla.sizeof("XLA_FFI_Api_Version"),
        "error_size": xla.sizeof("XLA_FFI_Error_Create_Args"),
    } | {name: xla.offsetof(*f"XLA_FFI_{path}".split(".")) for name, path in _MEMBERS.items()}
