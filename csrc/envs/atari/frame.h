#ifndef ENVSCALE_ATARI_FRAME_H
#define ENVSCALE_ATARI_FRAME_H

#include "envs/atari/console.h"

// Runs a copy of `before` to the end of its frame, and leaves the result in `r->m`. The pixels of
// `target` that the frame does not reach stay as they were.
void atari_emulate_frame(const console_model *model, const video_format *format,
                         const machine *before, run *r, canvas target);

#endif
