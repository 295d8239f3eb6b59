// From screens to the stack of images that the agent sees.
#include "envs/atari/env.h"

enum { GREY, RED, CHANNELS = 3 };

canvas atari_canvas(const env_session *s, int screen) {
  const es_atari *atari = s->atari;
  if (atari->options.observation == ES_ATARI_RAM) return unseen;
  bool is_grey = atari->options.observation == ES_ATARI_GREY;
  return (canvas){s->scratch->screens[screen],
                  is_grey ? atari->options.palettes[GREY] : atari->model.console.colour_numbers};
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

static void resize_plane(const env_session *s, int screens, const uint8_t *palette, uint8_t *to) {
  pool_into_plane(s, screens, palette);
  s->atari->resize(&s->atari->plan, s->scratch->plane, s->scratch->plane, to, &s->scratch->resize);
}

// EnvPool's images have their channels first, and ale-py's last.
static void make_colour_image(const env_session *s, int screens, uint8_t *image) {
  size_t area = s->atari->image_size / CHANNELS;
  for (size_t channel = 0; channel < CHANNELS; channel++) {
    const uint8_t *palette = s->atari->options.palettes[RED + channel];
    if (s->atari->options.follows_envpool) {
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
  } else if (screens > 2) {
    resize_plane(s, screens, atari->model.console.colour_numbers, next_image(s));
  } else {
    atari->resize(&atari->plan, scratch->screens[0], scratch->screens[screens - 1], next_image(s),
                  &scratch->resize);
  }
}

void atari_repeat_image(const env_session *s) {
  const uint8_t *last = newest_image(s);
  memmove(next_image(s), last, s->atari->image_size);
}

void atari_observe(const es_atari *atari, const atari_env *env, uint8_t *observation) {
  if (atari->options.observation == ES_ATARI_RAM) {
    memcpy(observation, env->game.console.m.ram, RAM_SIZE);
    return;
  }
  size_t newer = (env->newest + 1) * atari->image_size;
  size_t older = atari->family.observation_size - newer;
  memcpy(observation, env->stack + newer, older);
  memcpy(observation + older, env->stack, newer);
}
