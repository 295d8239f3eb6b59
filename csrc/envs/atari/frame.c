#include "envs/atari/frame.h"

// Calls the current line "line 0", and keeps the place within it.
static void begin_frame(machine *m, const video_format *format) {
  uint32_t lines = m->time / LINE_CYCLES, past = lines * LINE_CYCLES;
  m->time -= past;
  m->timer.loaded_at -= past;
  m->dpc.music_time -= past;
  m->sync.vsync_deadline -= past;
  m->sync.dump_released_at -= past;
  m->sync.frame_began_at = m->time;
  m->video.last_hmove -= past;
  m->video.drawn = window_start(format);
  m->video.colour_loss = format->loses_colour && lines % 2;
}

static void open_port(tia_port *port, const video_state *video, bool is_seen) {
  port->last_access = (tia_event){0, WSYNC, 0};
  port->is_seen = is_seen;
  memcpy(port->registers, video->registers, sizeof port->registers);
  memcpy(port->old_graphics, video->old_graphics, sizeof port->old_graphics);
  for (int i = 0; i < DELAYABLES; i++) {
    port->shown[i] = shown_by(port->registers, port->old_graphics, i);
  }
}

static void close_port(const tia_port *port, video_state *video) {
  memcpy(video->registers, port->registers, sizeof video->registers);
  memcpy(video->old_graphics, port->old_graphics, sizeof video->old_graphics);
}

static const uint8_t *gather_slices(run *r) {
  for (uint16_t i = 0; i < 4; i++) {
    if (!replace(&r->copied_slices[i], r->m.slices[i] + 1)) continue;
    const uint8_t *slice = &r->cart->image[image_offset(r->cart, &r->m, i * SLICE_SIZE)];
    memcpy(&r->sliced_rom[i * SLICE_SIZE], slice, SLICE_SIZE);
  }
  return r->sliced_rom;
}

static void find_segment(run *r) {
  const cartridge *cart = r->cart;
  uint16_t pc = r->m.cpu.pc;
  uint32_t offset = image_offset(cart, &r->m, pc);
  r->segment = (segment){
      .address = pc & -cart->segment_size,
      .image_offset = offset & -cart->segment_size,
      .rom = cart->mapper == ES_ATARI_E0 ? gather_slices(r) : &cart->image[offset & -BANK_SIZE],
      .address_bits = address_bits_of(cart),
      .plain_address = plain_address_of(cart, offset),
  };
}

static void start(const console_model *model, const video_format *format, const machine *before,
                  run *r, canvas target) {
  r->m = *before;
  if (!r->m.sync.is_cut) begin_frame(&r->m, format);
  open_port(&r->port, &r->m.video, target.pixels);
  r->log_end = r->log;
  r->time_limit = format->line_limit * LINE_CYCLES;
  r->budget = FRAME_INSTRUCTIONS;
  r->cart = &model->cart;
  r->video = model->video;
  r->has_ended = false;
  r->video->begin(&r->beam, &model->tables, format, &r->m.video, target);
}

// Translated code neither counts instructions nor checks its writes against the line limit. A frame
// that ends before that limit has met neither rule. Returns false for any other, whose pixels so
// far are nonetheless right.
static bool try_translated(const console_model *model, run *r) {
  while (!r->has_ended) {
    if (r->m.cpu.pc & CARTRIDGE_BIT) {
      find_segment(r);
      atari_run_translated(&model->native, r);
    }
    if (r->m.time >= r->time_limit) return false;
    atari_cpu_step(r);
  }
  return !r->m.sync.is_jammed;
}

static void interpret(const console_model *model, run *r) {
  bool is_predecoded = model->engine != ES_ATARI_PLAIN;
  while (r->budget > 0 && !r->has_ended) {
    if (is_predecoded && r->budget >= BUDGET_MARGIN && r->m.cpu.pc & CARTRIDGE_BIT) {
      find_segment(r);
      atari_run_predecoded(&model->program, r);
    }
    atari_cpu_step(r);
  }
}

void atari_emulate_frame(const console_model *model, const video_format *format,
                         const machine *before, run *r, canvas target) {
  start(model, format, before, r, target);
  if (model->engine != ES_ATARI_TRANSLATED || before->sync.is_cut) {
    interpret(model, r);
  } else if (!try_translated(model, r)) {
    start(model, format, before, r, target);
    interpret(model, r);
  }
  replay_log(r);
  r->video->finish(&r->beam, r->port.last_access);
  r->m.video = r->beam.state;
  close_port(&r->port, &r->m.video);
  r->m.sync.is_cut = !r->has_ended;
}
