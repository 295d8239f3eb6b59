#include "envs/atari/console.h"

#include "envs/atari/frame.h"

enum { NTSC_LINE_LIMIT = 291, PAL_LINE_LIMIT = 343, NTSC_HEIGHT = 210, PROBE_FRAMES = 60 };
enum { MAX_FIRST_LINE = NTSC_LINE_LIMIT - MAX_HEIGHT - 1 };  // so nothing is drawn past the limit
enum { NOISE_SEED = 4753849 };

bool atari_model_init(console_model *model, const es_atari_cartridge *description, es_simd simd,
                      es_atari_engine engine) {
  if (description->height < 1 || description->height > MAX_HEIGHT) return false;
  if (description->first_line < 0 || description->first_line > MAX_FIRST_LINE) return false;
  if (!atari_cartridge_init(&model->cart, description)) return false;
  model->format = (video_format){
      .first_line = description->first_line,
      .height = description->height,
      .line_limit = description->is_pal ? PAL_LINE_LIMIT : NTSC_LINE_LIMIT,
      .loses_colour = description->is_pal,
      .has_hmove_blanks = description->has_hmove_blanks,
  };
  model->video = ES_SIMD_PICK(simd, atari_video);
  atari_video_tables_init(&model->tables);
  for (int i = 0; i < 256; i++) model->colour_numbers[i] = (uint8_t)i;
  if (engine == ES_ATARI_TRANSLATED && !atari_translate(&model->native, &model->cart)) {
    engine = ES_ATARI_PREDECODED;
  }
  if (engine != ES_ATARI_PLAIN) atari_predecode(&model->program, &model->cart);
  model->engine = engine;
  return true;
}

void atari_model_release(console_model *model) { atari_translation_release(&model->native); }

static void fill_with_noise(console *c, uint8_t *ram) {
  for (int i = 0; i < RAM_SIZE; i++) ram[i] = (uint8_t)es_mt_next(&c->noise);
}

// The RAM and a cut frame outlast a reset.
void atari_console_reset(const console_model *model, console *c) {
  machine *m = &c->m;
  m->time = 0;
  m->timer = (timer_state){.count = (uint16_t)(25 + es_mt_next(&c->noise) % 75), .shift = 6};
  m->port_directions = 0;
  m->sync = (sync_state){.is_cut = m->sync.is_cut};
  m->video = (video_state){.drawn = window_start(&model->format)};
  atari_cartridge_reset(&model->cart, m);
  if (has_cartridge_ram(&model->cart)) fill_with_noise(c, m->cartridge_ram);
  uint8_t low = atari_cartridge_read(&model->cart, m, 0xFFFC);
  uint8_t high = atari_cartridge_read(&model->cart, m, 0xFFFD);
  m->cpu = (cpu_state){.pc = (uint16_t)(low | high << 8), .nz = 1, .s = 0xFF};
  c->pictures[0].kind = c->pictures[1].kind = BLANK_PICTURE;
}

// The standard is known, but the frames that ale-py runs to find it leave their mark in the RAM.
void atari_power_on(const console_model *model, console *c, run *r, input_state input) {
  c->m = (machine){.input = input, .dpc.random = 1};
  c->front = 0;
  es_mt_seed(&c->noise, NOISE_SEED);
  fill_with_noise(c, c->m.ram);
  es_mt_next(&c->noise);
  atari_console_reset(model, c);
  video_format ntsc = model->format;
  if (ntsc.loses_colour) ntsc.height = NTSC_HEIGHT;
  ntsc.line_limit = NTSC_LINE_LIMIT;
  for (int frame = 0; frame < PROBE_FRAMES; frame++) {
    atari_emulate_frame(model, &ntsc, &c->m, r, unseen);
    c->m = r->m;
  }
  atari_console_reset(model, c);
}

void atari_draw_picture(const console_model *model, const picture *p, run *r, canvas target) {
  size_t size = screen_size(model);
  if (p->kind == RECIPE_PICTURE) {
    atari_emulate_frame(model, &model->format, &p->recipe, r, target);
  } else if (p->kind == BLANK_PICTURE) {
    memset(target.pixels, target.palette[0], size);
  } else {
    for (size_t row = 0; row < size; row += WIDTH) {
      const uint8_t *from = &p->pixels[row];
      uint8_t *to = &target.pixels[row];
      if (row && !memcmp(from, from - WIDTH, WIDTH)) {
        memcpy(to, to - WIDTH, WIDTH);
        continue;
      }
      for (int x = 0; x < WIDTH; x++) to[x] = target.palette[from[x]];
    }
  }
}

static bool covered_screen(const console_model *model, const machine *before, const run *r) {
  return !before->sync.is_cut && r->m.video.drawn == window_end(&model->format);
}

static void keep_frame(const console_model *model, console *c, const run *r, picture *p) {
  p->kind = covered_screen(model, &c->m, r) ? RECIPE_PICTURE : STORED_PICTURE;
  p->recipe = c->m;
  c->m = r->m;
}

void atari_run_frame(const console_model *model, console *c, run *r, canvas target) {
  if (!c->m.sync.is_cut) c->front ^= 1;
  picture *p = &c->pictures[c->front];
  if (p->kind == RECIPE_PICTURE && !c->m.sync.is_cut) {
    atari_emulate_frame(model, &model->format, &c->m, r, target);
    if (LIKELY(covered_screen(model, &c->m, r))) {
      keep_frame(model, c, r, p);
      return;
    }
  }
  canvas stored = {p->pixels, model->colour_numbers};
  if (p->kind != STORED_PICTURE) atari_draw_picture(model, p, r, stored);
  p->kind = STORED_PICTURE;
  atari_emulate_frame(model, &model->format, &c->m, r, stored);
  if (target.pixels) atari_draw_picture(model, p, r, target);
  keep_frame(model, c, r, p);
}

void atari_copy_picture(const console_model *model, picture *to, const picture *from) {
  to->kind = from->kind;
  if (from->kind == RECIPE_PICTURE) to->recipe = from->recipe;
  if (from->kind == STORED_PICTURE) memcpy(to->pixels, from->pixels, screen_size(model));
}

static bool video_is_valid(const video_state *v, const video_format *format) {
  for (int i = 0; i < MOVABLES; i++) {
    if (v->position[i] >= WIDTH) return false;
  }
  for (int reg = 0; reg < TIA_REGISTERS; reg++) {
    if (v->registers[reg] & ~tia_registers[reg].bits) return false;
  }
  return v->drawn >= window_start(format) && v->drawn <= window_end(format);
}

static bool machine_is_valid(const console_model *model, const machine *m) {
  for (int i = 0; i < 4; i++) {
    if (m->slices[i] >= model->cart.code_size / SLICE_SIZE) return false;
  }
  const cpu_state *cpu = &m->cpu;
  return (cpu->carry | cpu->overflow | cpu->decimal | cpu->interrupt) <= 1 &&
         m->timer.count <= 0xFF && m->timer.shift <= 10 && m->dpc.music_fraction >= 0 &&
         m->dpc.music_fraction < 1 && video_is_valid(&m->video, &model->format);
}

bool atari_picture_is_valid(const console_model *model, const picture *p) {
  if (p->kind == RECIPE_PICTURE) return machine_is_valid(model, &p->recipe);
  return p->kind == BLANK_PICTURE || p->kind == STORED_PICTURE;
}

bool atari_console_is_valid(const console_model *model, const console *c) {
  return c->front < 2 && machine_is_valid(model, &c->m) &&
         atari_picture_is_valid(model, &c->pictures[0]) &&
         atari_picture_is_valid(model, &c->pictures[1]);
}
