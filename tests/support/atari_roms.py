"""Home-made 4 KB ROMs, which reach rules of the console that no game does."""

import random

ORIGIN = 0xF000
VSYNC, VBLANK, WSYNC, COLUBK, GRP0, HMM0, HMOVE = 0, 1, 2, 9, 0x1B, 0x22, 0x2A
SWCHA, SWCHB, INTIM = 0x280, 0x282, 0x284

# fmt: off
LDA_IMM, LDX_IMM, LDY_IMM, AND_IMM, CMP_IMM = 0xA9, 0xA2, 0xA0, 0x29, 0xC9
LDA_ZP, STA_ZP, STX_ZP, STY_ZP, ADC_ZP, INC_ZP, BIT_ZP = 0xA5, 0x85, 0x86, 0x84, 0x65, 0xE6, 0x24
LDA_ZPX, STA_ZPX, TSX, LDA_ABS, STA_ABS, LDA_ABY = 0xB5, 0x95, 0xBA, 0xAD, 0x8D, 0xB9
JMP, JMP_IND, JSR, RTS, RTI, BRK, BNE, BEQ, BPL = 0x4C, 0x6C, 0x20, 0x60, 0x40, 0, 0xD0, 0xF0, 0x10
PHA, PHP, PLA, PLP, TAY, TYA, TXS, NOP = 0x48, 0x08, 0x68, 0x28, 0xA8, 0x98, 0x9A, 0xEA
INX, DEX, DEY, ROL_A, TXA, CLD, SED = 0xE8, 0xCA, 0x88, 0x2A, 0x8A, 0xD8, 0xF8
# fmt: on


def word(value):
    return value & 0xFF, value >> 8


class Program:
    """Clears the RAM, and then runs what follows `begin_frames` once a frame."""

    def __init__(self):
        self.code = bytearray()
        self.add(LDX_IMM, 0xFF, TXS, LDA_IMM, 0, LDX_IMM, 0x7F)
        self.loop(BPL, STA_ZPX, 0x80, DEX)

    @property
    def here(self):
        return ORIGIN + len(self.code)

    def add(self, *code):
        self.code += bytes(code)

    def put(self, address, value):
        self.add(LDA_IMM, value, STA_ZP, address)

    def loop(self, branch, *body):
        self.add(*body, branch, 254 - len(body))

    def wait_lines(self, lines):
        self.add(LDX_IMM, lines)
        self.loop(BNE, STA_ZP, WSYNC, DEX)

    def fold(self, address):
        """Mixes A into a byte of RAM, where the comparison sees it."""
        self.add(ADC_ZP, address, ROL_A, STA_ZP, address)

    def begin_frames(self):
        self._frame = self.here
        self.put(VSYNC, 2)
        self.wait_lines(3)
        self.put(VSYNC, 0)

    def finish(self, filler=bytes(4096)):
        """Ends the frame. An RTS and an RTI stand before the vectors."""
        self.add(STA_ZP, WSYNC, JMP, *word(self._frame))
        assert len(self.code) <= 0xFFA
        tail = bytes([RTS, RTI, *word(ORIGIN), *word(0xFFFB)])
        return bytes(self.code) + filler[len(self.code) : 0xFFA] + tail


def palette_rom(lines):
    """Every background colour, in a frame of this many lines."""
    p = Program()
    p.begin_frames()
    p.wait_lines(40)
    p.add(LDX_IMM, 0)
    p.loop(BNE, STA_ZP, WSYNC, STX_ZP, COLUBK, INX, INX)
    p.wait_lines(lines - 3 - 40 - 128 - 1)
    return p.finish()


def idle_rom(start):
    """Leaves the RAM alone, except that RESET fills it with `start`, and each press of SELECT or
    frame of the stick fills it with the next number from 0 up, which ends every game's menu."""
    fill = (LDX_IMM, 0x7F, STA_ZPX, 0x80, DEX, BPL, 251)
    fill += (INC_ZP, 0xA4, LDA_IMM, 0, STA_ZP, 0xE6)  # for Video Cube's menu and for Pac-Man's
    fill += (LDA_IMM, 0x10, STA_ZP, 0x92, LDA_IMM, 0x90, STA_ZP, 0x95)  # a checker for each side
    count = (TSX, INX, TXS, TXA, *fill)
    switches = (LDA_ABS, *word(SWCHB), AND_IMM)
    p = Program()
    p.begin_frames()
    p.add(*switches, 1, BNE, 2 + len(fill), LDA_IMM, start, *fill)
    p.add(LDA_ABS, *word(SWCHA), CMP_IMM, 0xFF, BEQ, len(count), *count)
    p.add(TYA, BEQ, 7 + len(count), *switches, 2, BNE, len(count), *count)
    p.add(*switches, 2, TAY)
    return p.finish()


def _write_to_tia(p, rng):
    register = rng.choice([*range(4, 0x15), *range(GRP0, 0x2D), GRP0, GRP0 + 1, HMOVE])
    if rng.random() < 0.02:
        register = VBLANK
    sources = [(LDA_IMM, rng.randrange(256)), (LDA_ZP, rng.randrange(0x80, 0x90)), ()]
    p.add(*rng.choice([*sources, (LDA_ABY, rng.randrange(256), rng.randrange(0xF0, 0xFF))]))
    stores = [(STA_ZP, register)] * 4 + [(STY_ZP, register), (STA_ABS, register + 0x40, 1)]
    stores += [(LDX_IMM, register, STA_ZPX, 0), (LDX_IMM, register, TXS, rng.choice([PHA, PHP]))]
    p.add(*rng.choice(stores))


def _read_a_device(p, rng):
    register = rng.randrange(64)
    reads = [(LDA_ZP, register), (LDA_ABS, register, 1), (LDX_IMM, 3, LDA_ZPX, register)]
    reads.append((LDX_IMM, register, TXS, PLA))
    p.add(*rng.choice([*reads, (LDA_ABS, *word(SWCHA + register % 8))]))
    p.fold(rng.randrange(0x80, 0x98))


def _delay(p, cycles):
    p.add(*(BIT_ZP, 0x80) * (cycles % 2), *(NOP,) * (cycles // 2 - cycles % 2))


def _do_something_to_the_tia(p, rng):
    kind = rng.random()
    if kind < 0.68:
        _write_to_tia(p, rng)
    elif kind < 0.78:
        _read_a_device(p, rng)
    elif kind < 0.88:
        _delay(p, rng.randrange(2, 20))
    elif kind < 0.91:
        p.add(STA_ABS, *word(0x294 + rng.randrange(4)))  # a timer
    elif kind < 0.92:  # the star effect
        p.put(HMM0, 0x70)
        p.add(LDA_IMM, 0x60, STA_ZP, HMOVE)
        _delay(p, 18)
        p.add(STA_ZP, HMM0)
    elif kind < 0.94:  # a strobe just after an HMOVE
        p.add(STA_ZP, WSYNC, STA_ZP, HMOVE)
        _delay(p, rng.choice([0, 3, 4, 15, 17]))
        p.add(STA_ZP, rng.randrange(0x10, 0x15))
    else:
        p.add(STA_ZP, WSYNC)


def video_rom(seed):
    """Writes to the TIA, reads and delays, at random, in loops that fill about 250 lines."""
    rng = random.Random(seed)
    p = Program()
    p.begin_frames()
    p.add(INC_ZP, 0x80)
    p.put(VBLANK, 0)
    p.wait_lines(rng.randrange(20, 36))
    for _ in range(12):
        p.add(LDY_IMM, rng.randrange(1, 9))
        start = p.here
        for _ in range(rng.randrange(4, 36)):
            _do_something_to_the_tia(p, rng)
        p.add(DEY, BEQ, 3, JMP, *word(start))
        p.wait_lines(rng.randrange(1, 6))
    return p.finish(rng.randbytes(4096))


_UNSTABLE = {0x8B, 0x93, 0x9B, 0x9C, 0x9E, 0x9F, 0xAB, 0xBB}
_JAMS = {0x02, 0x22, 0x42, 0x62, *range(0x12, 0x100, 0x20)}
_OPCODES = sorted(set(range(256)) - _UNSTABLE - _JAMS - {RTS, RTI, PLA, PLP, TXS})
_POINTER = 0xE0


def _add_instruction(p, rng, opcode):
    """Any stable opcode, with an operand that keeps the program alive."""
    column = opcode % 32
    writes = opcode >> 5 == 4 or (opcode & 2 and opcode >> 5 != 5)
    ram = rng.randrange(0x80, 0xC0)
    anywhere = [ram, ram + 0x100, rng.randrange(ORIGIN, 0xFF00)]
    address = rng.choice(anywhere + ([] if writes else [rng.randrange(256), INTIM, 0x1F8]))
    index = rng.randrange(32)
    if column in (0x01, 0x03, 0x11, 0x13, 0x14, 0x15, 0x16, 0x17, 0x19, 0x1B) or column >= 0x1C:
        p.add(LDX_IMM, index, LDY_IMM, rng.randrange(32))
    if opcode in (JMP, JMP_IND):
        target = p.here + 11
        p.put(_POINTER, target & 0xFF)
        p.put(_POINTER + 1, target >> 8)
        p.add(opcode, *word(target if opcode == JMP else _POINTER))
    elif opcode in (JSR, BRK):
        p.add(*(JSR, *word(0xFFFA)) if opcode == JSR else (BRK, 0))
    elif opcode in (PHA, PHP):
        p.add(opcode, rng.choice([PLA, PLP]))
    elif column == 0x10:
        p.add(opcode, 2, INC_ZP, ram)
    elif column in (0x01, 0x03, 0x11, 0x13):
        p.add(PHA)
        p.put(_POINTER, address & 0xFF)
        p.put(_POINTER + 1, address >> 8)
        p.add(PLA, opcode, _POINTER - (index if column < 0x10 else 0))
    elif column in (0x00, 0x02, 0x09, 0x0B):
        p.add(opcode, rng.randrange(256))
    elif column in (0x08, 0x0A, 0x18, 0x1A):
        p.add(opcode)
    elif column % 16 < 8:
        p.add(opcode, ram if writes else rng.randrange(256))
    else:
        p.add(opcode, *word(address))


def cpu_rom(seed):
    """Instructions at random. Their results, flags and cycles all end up in the RAM."""
    rng = random.Random(seed)
    p = Program()
    p.begin_frames()
    p.add(LDA_IMM, 255, STA_ABS, *word(0x294))
    while len(p.code) < 0xF00:
        p.add(LDA_ZP, rng.randrange(0x80, 0xF0), rng.choice([CLD, CLD, SED]))
        for _ in range(2):
            _add_instruction(p, rng, rng.choice(_OPCODES))
        p.add(PHP, STA_ZP, rng.randrange(0x80, 0xC0))
        for source in [(CLD,), (PLA,), (TXA,), (TYA,), (LDA_ABS, *word(INTIM))]:
            p.add(*source)
            p.fold(rng.randrange(0xE4, 0xF0))  # where nothing overwrites it
        p.add(LDA_IMM, 255, STA_ABS, *word(0x294))
    return p.finish(rng.randbytes(4096))
