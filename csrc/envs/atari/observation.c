// From screens to the stack of images that the agent sees.
#include "envs/atari/env.h"

enum { GREY, RED, GREEN, BLUE, CHANNELS = 3 };

// Stable-Baselines3 pools in colour, and then takes OpenCV's grey.
static bool greys_last(const es_atari *atari) { return atari->options.protocol == ES_ATARI_SB3; }

canvas atari_canvas(const env_session *s, int screen) {
  const es_atari *atari = s->atari;
  if (atari->options.observation == ES_ATARI_RAM) return unseen;
  bool is_grey = atari->options.observation == ES_ATARI_GREY && !greys_last(atari);
  return (canvas){s->scratch->screens[screen],
                  is_grey ? atari->options.palettes[GREY] : atari->model.console.colour_numbers};
}

void atari_draw(const env_session *s, const picture *p, int screen) {
  canvas target = atari_canvas(s, screen);
  if (target.pixels) atari_draw_picture(&s->atari->model.console, p, &s->scratch->run, target);
}

static bool equals_row_above(const atari_scratch *scratch, int screens, size_t at) {
  bool is_equal = true;
  for (int i = 0; i < screens; i++) {
    is_equal &= !memcmp(&scratch->screens[i][at], &scratch->screens[i][at - WIDTH], 8);
  }
  return is_equal;
}

// The plane gets each pixel's largest palette entry. Most pixels equal those above, 8 at a time.
static void pool_into_plane(const env_session *s, int screens, const uint8_t *palette) {
  atari_scratch *scratch = s->scratch;
  size_t size = screen_size(&s->atari->model.console);
  for (size_t at = 0; at < size; at += 8) {
    if (at >= WIDTH && equals_row_above(scratch, screens, at)) {
      memcpy(&scratch->plane[at], &scratch->plane[at - WIDTH], 8);
      continue;
    }
    for (size_t pixel = at; pixel < at + 8; pixel++) {
      uint8_t largest = 0;
      for (int i = 0; i < screens; i++) {
        uint8_t value = palette[scratch->screens[i][pixel]];
        largest = value > largest ? value : largest;
      }
      scratch->plane[pixel] = largest;
    }
  }
}

static uint32_t larger(const uint8_t *palette, uint8_t one, uint8_t other) {
  return palette[one] > palette[other] ? palette[one] : palette[other];
}

void atari_plan_greys(es_atari *atari) {
  if (!greys_last(atari)) return;
  uint8_t (*palettes)[256] = atari->options.palettes;
  for (int pair = 0; pair < 256 * 256; pair++) {
    uint8_t one = (uint8_t)(pair >> 8), other = (uint8_t)pair;
    uint32_t sum = 9798 * larger(palettes[RED], one, other) +
                   19235 * larger(palettes[GREEN], one, other) +
                   3735 * larger(palettes[BLUE], one, other);
    atari->pooled_greys[one][other] = (uint8_t)((sum + (1 << 14)) >> 15);
  }
}

static uint64_t word_at(const uint8_t *pixels) {
  uint64_t word;
  memcpy(&word, pixels, sizeof word);
  return word;
}

// A bit for each 8 pixels of a row that differ from those above, in either screen.
static uint32_t changes_in_row(const uint8_t *one, const uint8_t *other) {
  if (!memcmp(one, one - WIDTH, WIDTH) && !memcmp(other, other - WIDTH, WIDTH)) return 0;
  uint32_t changes = 0;
  for (int x = WIDTH - 8; x >= 0; x -= 8) {
    uint64_t difference = (word_at(one + x) ^ word_at(one + x - WIDTH)) |
                          (word_at(other + x) ^ word_at(other + x - WIDTH));
    changes = 2 * changes + (difference != 0);
  }
  return changes;
}

static void pool_into_greys(const env_session *s, int screens) {
  const uint64_t each_byte = 0x0101010101010101u;
  const uint8_t *one = s->scratch->screens[0], *other = s->scratch->screens[screens - 1];
  const uint8_t (*greys)[256] = s->atari->pooled_greys;
  uint8_t *restrict plane = s->scratch->plane;
  for (size_t row = 0, size = screen_size(&s->atari->model.console); row < size; row += WIDTH) {
    if (row) memcpy(plane + row, plane + row - WIDTH, WIDTH);
    uint32_t changes = row ? changes_in_row(one + row, other + row) : (1u << WIDTH / 8) - 1;
    for (; changes; changes &= changes - 1) {
      size_t at = row + 8 * (size_t)__builtin_ctz(changes);
      if (word_at(one + at) == one[at] * each_byte &&
          word_at(other + at) == other[at] * each_byte) {
        memset(plane + at, greys[one[at]][other[at]], 8);
      } else {
        for (size_t x = at; x < at + 8; x++) plane[x] = greys[one[x]][other[x]];
      }
    }
  }
}

static void resize_plane(const env_session *s, int screens, const uint8_t *palette, uint8_t *to) {
  pool_into_plane(s, screens, palette);
  s->atari->resize(&s->atari->plan, s->scratch->plane, s->scratch->plane, to, &s->scratch->resize);
}

// EnvPool's images have their channels first, and ale-py's last.
static void make_colour_image(const env_session *s, int screens, uint8_t *image) {
  size_t area = s->atari->image_size / CHANNELS;
  for (size_t channel = 0; channel < CHANNELS; channel++) {
    const uint8_t *palette = s->atari->options.palettes[RED + channel];
    if (s->atari->options.protocol == ES_ATARI_ENVPOOL) {
      resize_plane(s, screens, palette, image + channel * area);
      continue;
    }
    const uint8_t *values = s->scratch->channel;
    resize_plane(s, screens, palette, s->scratch->channel);
    for (size_t i = 0; i < area; i++) image[i * CHANNELS + channel] = values[i];
  }
}

static uint8_t *newest_image(const env_session *s) {
  return s->env->stack + s->env->newest * s->atari->image_size;
}

const uint8_t *atari_newest_image(const env_session *s) { return newest_image(s); }

static uint8_t *next_image(const env_session *s) {
  s->env->newest = (s->env->newest + 1) % (uint32_t)s->atari->options.stack_size;
  return newest_image(s);
}

void atari_push_image(const env_session *s, int screens) {
  const es_atari *atari = s->atari;
  atari_scratch *scratch = s->scratch;
  if (atari->options.observation == ES_ATARI_RAM) return;
  if (atari->options.observation == ES_ATARI_RGB) {
    make_colour_image(s, screens, next_image(s));
  } else if (greys_last(atari)) {
    pool_into_greys(s, screens);
    atari->resize(&atari->plan, scratch->plane, scratch->plane, next_image(s), &scratch->resize);
  } else if (screens > 2) {
    resize_plane(s, screens, atari->model.console.colour_numbers, next_image(s));
  } else {
    atari->resize(&atari->plan, scratch->screens[0], scratch->screens[screens - 1], next_image(s),
                  &scratch->resize);
  }
}

void atari_push_first_image(const env_session *s) {
  atari_draw(s, screen_of(&s->env->game.console), 0);
  atari_push_image(s, 1);
  s->env->earlier.kind = BLANK_PICTURE;
}

void atari_repeat_image(const env_session *s) {
  const uint8_t *last = newest_image(s);
  memmove(next_image(s), last, s->atari->image_size);
}

void atari_pad_stack(const env_session *s) {
  size_t size = s->atari->image_size;
  for (uint32_t i = 0; i < (uint32_t)s->atari->options.stack_size; i++) {
    if (i == s->env->newest) continue;
    if (s->atari->options.pads_with_zeros) {
      memset(s->env->stack + i * size, 0, size);
    } else {
      memcpy(s->env->stack + i * size, newest_image(s), size);
    }
  }
}

static const uint8_t *image_by_age(const es_atari *atari, const atari_env *env, size_t place) {
  size_t index = (env->newest + 1 + place) % (size_t)atari->options.stack_size;
  return env->stack + index * atari->image_size;
}

static void interleave_stack(const es_atari *atari, const atari_env *env, uint8_t *restrict to) {
  size_t count = (size_t)atari->options.stack_size, size = atari->image_size;
  if (count == 4) {  // the usual size, for the compiler to vectorise
    const uint8_t *images[4];
    for (size_t k = 0; k < 4; k++) images[k] = image_by_age(atari, env, k);
    for (size_t i = 0; i < size; i++) {
      for (size_t k = 0; k < 4; k++) to[4 * i + k] = images[k][i];
    }
    return;
  }
  for (size_t k = 0; k < count; k++) {
    const uint8_t *image = image_by_age(atari, env, k);
    for (size_t i = 0; i < size; i++) to[count * i + k] = image[i];
  }
}

void atari_observe(const es_atari *atari, const atari_env *env, void *observation) {
  size_t size = atari->image_size;
  if (atari->options.observation == ES_ATARI_RAM) {
    memcpy(observation, env->game.console.m.ram, RAM_SIZE);
  } else if (atari->options.stacks_last) {
    interleave_stack(atari, env, observation);
  } else {
    for (size_t k = 0; k < (size_t)atari->options.stack_size; k++) {
      const uint8_t *image = image_by_age(atari, env, k);
      if (atari->options.scales) {
        for (size_t i = 0; i < size; i++) ((float *)observation)[k * size + i] = image[i] / 255.0f;
      } else {
        memcpy((uint8_t *)observation + k * size, image, size);
      }
    }
  }
}
