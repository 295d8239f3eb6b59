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

static void open_port(tia_port *port, const video_state *video) {
  port->last_access = entry_of(0, WSYNC, 0);
  memcpy(port->registers, video->registers, sizeof port->registers);
  memcpy(port->old_graphics, video->old_graphics, sizeof port->old_graphics);
  port->old_ball = video->old_ball;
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
  uint32_t bank_bit = cart->mapper == ES_ATARI_FE ? 0x2000 : 0;
  r->segment = (segment){
      .address = pc & -cart->segment_size,
      .image_offset = offset & -cart->segment_size,
      .rom = cart->mapper == ES_ATARI_E0 ? gather_slices(r) : &cart->image[offset & -BANK_SIZE],
      .address_bits = 0x1FFF | bank_bit,
      .plain_address = (CARTRIDGE_BIT | (pc & bank_bit)) + cart->plain_start,
  };
}

static void run_common_instructions(const console_model *model, run *r) {
  if (model->engine == ES_ATARI_PLAIN) return;
  if (r->budget < BUDGET_MARGIN || !(r->m.cpu.pc & CARTRIDGE_BIT)) return;
  find_segment(r);
  if (model->engine == ES_ATARI_TRANSLATED) {
    atari_run_translated(&model->native, r);
  } else {
    atari_run_predecoded(&model->program, r);
  }
}

void atari_emulate_frame(const console_model *model, const video_format *format,
                         const machine *before, run *r, canvas target) {
  r->m = *before;
  if (!r->m.sync.is_cut) begin_frame(&r->m, format);
  open_port(&r->port, &r->m.video);
  r->log_end = r->log;
  r->time_limit = format->line_limit * LINE_CYCLES;
  r->budget = FRAME_INSTRUCTIONS;
  r->cart = &model->cart;
  r->video = model->video;
  r->has_ended = false;
  r->video->begin(&r->beam, &model->tables, format, &r->m.video, target);
  while (r->budget > 0 && !r->has_ended) {
    run_common_instructions(model, r);
    atari_cpu_step(r);
  }
  catch_up_video(r);
  r->m.sync.is_cut = !r->has_ended;
}
