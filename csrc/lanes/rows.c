// Steps simulations that are kept in rows of MuJoCo's own layout, outside any task.
#include "lanes/stepper.h"

enum { CHUNK = 2 * ES_LANES_MAX_WIDTH };

size_t es_lanes_scratch_size(const es_lanes_model *model, es_simd simd) {
  return es_lanes_stepper_for(model, simd)->scratch_size(model);
}

static bool is_pushed(const es_lanes_rows *rows, const double *state) {
  bool is_nonzero = false;
  for (int32_t i = 0; i < 6 * rows->model->nbody; i++) {
    is_nonzero |= state[rows->xfrc_applied + i] != 0;
  }
  return is_nonzero;
}

static void run_together(const es_lanes_rows *rows, void *scratch, const int32_t *places,
                         int32_t count) {
  es_lanes_env envs[ES_LANES_MAX_WIDTH];
  for (int32_t lane = 0; lane < count; lane++) {
    int32_t id = rows->ids[places[lane]];
    double *state = rows->states + (size_t)id * rows->state_size;
    envs[lane] = (es_lanes_env){.qpos = state + rows->qpos,
                                .qvel = state + rows->qvel,
                                .qacc_warmstart = state + rows->qacc_warmstart,
                                .ctrl = state + rows->ctrl,
                                .qfrc_applied = state + rows->qfrc_applied,
                                .id = id,
                                .output_row = id};
  }
  es_lanes_stepper_for(rows->model, rows->simd)->run(rows->model, scratch, &rows->job, envs, count);
  for (int32_t lane = 0; lane < count; lane++) {
    rows->outcomes[places[lane]] = (uint8_t)envs[lane].outcome;
    if (envs[lane].outcome != ES_LANES_DONE) continue;
    double *time = envs[lane].qpos - rows->qpos;
    for (int32_t step = 0; step < rows->job.steps; step++) *time += rows->model->timestep;
  }
}

static void run_range(const es_lanes_rows *rows, void *scratch, int32_t first, int32_t end) {
  int32_t width = es_lanes_stepper_for(rows->model, rows->simd)->width;
  int32_t places[ES_LANES_MAX_WIDTH], count = 0;
  for (int32_t place = first; place < end; place++) {
    if (is_pushed(rows, rows->states + (size_t)rows->ids[place] * rows->state_size)) {
      rows->outcomes[place] = ES_LANES_FALLBACK;
    } else {
      places[count++] = place;
    }
    if (count == width || (count && place == end - 1)) {
      run_together(rows, scratch, places, count);
      count = 0;
    }
  }
}

void es_lanes_run_rows(es_lanes_rows *rows, void *scratch) {
  int64_t first;
  while ((first = __atomic_fetch_add(&rows->taken, CHUNK, __ATOMIC_RELAXED)) < rows->count) {
    int64_t end = first + CHUNK < rows->count ? first + CHUNK : rows->count;
    run_range(rows, scratch, (int32_t)first, (int32_t)end);
  }
}
