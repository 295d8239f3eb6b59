#include "envs/atari/cartridge.h"

#include "envs/atari/dpc.h"

typedef struct mapper_layout {
  uint32_t code_size;
  uint32_t plain_start, plain_end;
  uint32_t first_hot_spot, hot_spots;
  uint8_t first_bank;
} mapper_layout;

static const mapper_layout layouts[] = {
    [ES_ATARI_FLAT] = {0x1000, 0, 0x1000, 0, 0, 0},
    [ES_ATARI_F8] = {0x2000, 0, 0xFF8, 0xFF8, 2, 1},
    [ES_ATARI_F6] = {0x4000, 0, 0xFF6, 0xFF6, 4, 0},
    [ES_ATARI_F8SC] = {0x2000, 0x100, 0xFF8, 0xFF8, 2, 1},
    [ES_ATARI_F6SC] = {0x4000, 0x100, 0xFF6, 0xFF6, 4, 0},
    [ES_ATARI_E0] = {0x2000, 0, 0xFE0, 0xFE0, 24, 1},
    [ES_ATARI_FE] = {0x2000, 0, 0x1000, 0, 0, 0},
    [ES_ATARI_DPC] = {0x2000, DPC_REGISTERS, 0xFC0, 0xFF8, 2, 1},
};

static bool fits(es_atari_mapper mapper, size_t rom_size) {
  size_t code_size = layouts[mapper].code_size;
  if (mapper == ES_ATARI_DPC) return rom_size >= code_size + DPC_GRAPHICS && rom_size <= IMAGE_SIZE;
  return rom_size == code_size || (mapper == ES_ATARI_FLAT && rom_size == code_size / 2);
}

bool atari_cartridge_init(cartridge *cart, const es_atari_cartridge *description) {
  es_atari_mapper mapper = description->mapper;
  if ((unsigned)mapper > ES_ATARI_DPC || !fits(mapper, description->rom_size)) return false;
  for (size_t i = 0; i < IMAGE_SIZE; i++) {
    cart->image[i] = description->rom[i % description->rom_size];
  }
  cart->mapper = mapper;
  cart->code_size = layouts[mapper].code_size;
  cart->segment_size = mapper == ES_ATARI_E0 ? SLICE_SIZE : BANK_SIZE;
  cart->plain_start = layouts[mapper].plain_start;
  cart->plain_size = layouts[mapper].plain_end - cart->plain_start;
  cart->first_hot_spot = layouts[mapper].first_hot_spot;
  cart->hot_spots = layouts[mapper].hot_spots;
  return true;
}

static void select_bank(machine *m, unsigned bank) {
  for (unsigned i = 0; i < 4; i++) m->slices[i] = (uint8_t)(4 * bank + i);
}

void atari_cartridge_reset(const cartridge *cart, machine *m) {
  select_bank(m, layouts[cart->mapper].first_bank);
  m->dpc.music_fraction = 0;
  m->dpc.music_time = 0;
}

// What any access outside the plain offsets does, be it a read or a write.
static void touch(const cartridge *cart, machine *m, unsigned offset) {
  if (cart->mapper == ES_ATARI_DPC) dpc_step_random(&m->dpc);
  unsigned hot_spot = offset - cart->first_hot_spot;
  if (hot_spot >= cart->hot_spots) return;
  if (cart->mapper == ES_ATARI_E0) {
    m->slices[hot_spot / 8] = hot_spot % 8;
  } else {
    select_bank(m, hot_spot);
  }
}

uint8_t atari_cartridge_read(const cartridge *cart, machine *m, uint16_t address) {
  unsigned offset = address % BANK_SIZE;
  if (!is_plain_offset(cart, offset)) {
    touch(cart, m, offset);
    if (cart->mapper == ES_ATARI_DPC && offset < DPC_READ_REGISTERS) {
      return dpc_read(&m->dpc, cart->image + cart->code_size, offset, m->time);
    }
    if (has_cartridge_ram(cart) && offset / RAM_SIZE == 1) {
      return m->cartridge_ram[offset - RAM_SIZE];
    }
  }
  return cart->image[image_offset(cart, m, address)];
}

void atari_cartridge_write(const cartridge *cart, machine *m, uint16_t address, uint8_t value) {
  unsigned offset = address % BANK_SIZE;
  if (is_plain_offset(cart, offset)) return;
  touch(cart, m, offset);
  if (has_cartridge_ram(cart) && offset < RAM_SIZE) m->cartridge_ram[offset] = value;
  if (cart->mapper == ES_ATARI_DPC && offset >= DPC_READ_REGISTERS && offset < DPC_REGISTERS) {
    dpc_write(&m->dpc, offset - DPC_READ_REGISTERS, value);
  }
}
