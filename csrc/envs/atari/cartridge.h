// The cartridge: its ROM, its bank switching and its extra RAM.
#ifndef ENVSCALE_ATARI_CARTRIDGE_H
#define ENVSCALE_ATARI_CARTRIDGE_H

#include "common/simd.h"
#include "envs/atari/machine.h"
#include "envscale/family.h"

#include "envs/atari/api.h"

enum { SLICE_SIZE = 0x400, BANK_SIZE = 0x1000, IMAGE_SIZE = 0x4000, CARTRIDGE_BIT = 0x1000 };

typedef struct cartridge {
  uint8_t image[IMAGE_SIZE];  // the ROM, repeated to fill it, so that any slice number is safe
  es_atari_mapper mapper;
  uint32_t code_size;  // how much of the image can be mapped
  // A segment is a stretch of ROM that is always mapped as a whole: a bank, or a slice in E0.
  uint32_t segment_size;
  // The offsets in the CPU's 4 KB at which a read gives ROM and has no other effect.
  uint32_t plain_start, plain_size;
  uint32_t first_hot_spot, hot_spots;  // the offsets at which any access switches banks
} cartridge;

// False if the ROM's size does not suit the mapper.
bool atari_cartridge_init(cartridge *cart, const es_atari_cartridge *description);
void atari_cartridge_reset(const cartridge *cart, machine *m);
uint8_t atari_cartridge_read(const cartridge *cart, machine *m, uint16_t address);
void atari_cartridge_write(const cartridge *cart, machine *m, uint16_t address, uint8_t value);

static inline bool has_cartridge_ram(const cartridge *cart) {
  return cart->mapper == ES_ATARI_F8SC || cart->mapper == ES_ATARI_F6SC;
}

static inline bool is_plain_offset(const cartridge *cart, uint32_t offset) {
  return offset - cart->plain_start < cart->plain_size;
}

static inline bool is_hot_spot(const cartridge *cart, uint32_t address) {
  return address & CARTRIDGE_BIT && address % BANK_SIZE - cart->first_hot_spot < cart->hot_spots;
}

static inline uint32_t image_offset(const cartridge *cart, const machine *m, uint16_t address) {
  if (cart->mapper == ES_ATARI_FE) return (address & 0x2000 ? 0 : BANK_SIZE) + address % BANK_SIZE;
  uint32_t slice = m->slices[address / SLICE_SIZE % 4];
  return (slice * SLICE_SIZE + address % SLICE_SIZE) % IMAGE_SIZE;
}

#endif
