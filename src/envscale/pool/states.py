"""The stored form of saved env states, version 1. All of it is little-endian.

    8 bytes   ENVSCALE
    4         the format's version
    4         the length of the header
    header    JSON: the task's `identity`, the `version` of its envs' bytes, and for each env
              `sizes` and `ended`. A `signature` lets a process know the pickles that it made.
    sizes     each env
    4         CRC-32 of everything before

On the process engine an env is a zlib-compressed pickle of it and its last observation. On the C
engines it is 4 bytes of elapsed steps and then its own bytes. Atari's are `atari_env` of
csrc/envs/atari/env.h, and a preset's `wrapper_state`. A MuJoCo task's are float64 unless noted:

    the PCG64 generator's state and increment, 4 uint64
    x and y of the point whose speed is rewarded
    whether the replay below is filled in, uint64
    time, qpos, qvel, act, qacc_warmstart; for a Task also ctrl, its applied forces, mocap poses
    the observation
    the replay, for render(): the state before the last step, and that step's controls
    what the task keeps, such as a target, or a Task's memory, parameters and written model values
    for dm_control, the Mersenne Twister's words and position, 625 uint32
    with expanded fields, `model1`, their names as a line of JSON, and their values
"""

import dataclasses
import hmac
import json
import os
import struct
import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise

FORMAT_VERSION = 1
_MAGIC = b"ENVSCALE"
_PREFIX = struct.Struct("<8sII")  # magic, format version, length of the JSON header
_CHECKSUM = struct.Struct("<I")
_KEY_OF_THIS_PROCESS = os.urandom(32)


@dataclass(frozen=True)
class SavedEnvs:
    identity: str  # of the task; a state loads only where it is the same
    version: int  # of each env's bytes
    envs: list[bytes]
    ended: list[bool]  # whether each env's last step ended its episode
    signature: str = ""  # of pickled envs: it tells the process that saved them that it did


def signed(saved: SavedEnvs) -> SavedEnvs:
    signature = hmac.new(_KEY_OF_THIS_PROCESS, digestmod="sha256")
    for env in saved.envs:
        signature.update(len(env).to_bytes(8, "little"))
        signature.update(env)
    return dataclasses.replace(saved, signature=signature.hexdigest())


def is_signed_here(saved: SavedEnvs) -> bool:
    return hmac.compare_digest(saved.signature.encode(), signed(saved).signature.encode())


def pack(saved: SavedEnvs) -> bytes:
    fields = {
        "identity": saved.identity,
        "version": saved.version,
        "sizes": [len(env) for env in saved.envs],
        "ended": [int(ended) for ended in saved.ended],
    }
    if saved.signature:
        fields["signature"] = saved.signature
    header = json.dumps(fields, separators=(",", ":")).encode()
    body = b"".join([_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header)), header, *saved.envs])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def unpack(state: bytes) -> SavedEnvs:
    if not isinstance(state, bytes | bytearray | memoryview):
        raise TypeError(f"a state is the bytes from get_state(), not a {type(state).__name__}")
    state = bytes(state)
    if not state.startswith(_MAGIC) or len(state) < _PREFIX.size + _CHECKSUM.size:
        raise ValueError("this is not a state from get_state(), or its start is damaged")
    _, format_version, header_size = _PREFIX.unpack_from(state)
    body = state[: -_CHECKSUM.size]
    if _CHECKSUM.pack(zlib.crc32(body)) != state[len(body) :]:
        raise ValueError("the state is damaged or cut short: its checksum is wrong")
    if format_version > FORMAT_VERSION:
        raise ValueError(
            f"the state has format {format_version} and this envscale reads up to "
            f"{FORMAT_VERSION}: upgrade envscale"
        )
    try:
        return _parse(body, _PREFIX.size + header_size)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"the state's header is damaged: {error!r}") from error


def _parse(body: bytes, header_end: int) -> SavedEnvs:
    header = json.loads(body[_PREFIX.size : header_end])
    edges = list(accumulate(header["sizes"], initial=header_end))
    if edges[-1] != len(body) or len(header["ended"]) != len(header["sizes"]):
        raise ValueError("its sizes do not add up")
    return SavedEnvs(
        identity=str(header["identity"]),
        version=int(header["version"]),
        envs=[body[start:end] for start, end in pairwise(edges)],
        ended=[bool(ended) for ended in header["ended"]],
        signature=str(header.get("signature", "")),
    )
