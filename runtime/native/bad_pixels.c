/* Fills hot and dead pixels. */
#include "host.h"

typedef struct {
  const stack *frames;
  array suspects, evidence;
} inquiry;

static void examine(task *t, const void *context, int index) {
  const inquiry *on = context;
  RUN(t, examine_suspects, A(on->frames->frames[index]->mosaic),
      A(at(on->frames->calibrations, index)), A(on->suspects), A(at(on->evidence, index)));
}

filled_pixels pbh_fill_bad_pixels(task *t, const stack *frames) {
  int32_t room = frames->width * frames->height / PB_PIXELS_PER_SUSPECT;
  array suspects = pbh_empty(t, I32, SHAPE(2 + room));
  RUN(t, find_suspects, A(frames->frames[0]->mosaic), A(frames->frames[frames->count - 1]->mosaic),
      A(at(frames->calibrations, 0)), frames->count > 1, A(suspects));
  const int32_t *list = (const int32_t *)suspects.data; /* Their count, then their places. */
  if (!pbh_ok(t) || !list[0]) return (filled_pixels){0};

  shape each = SHAPE(frames->count, list[0]);
  array originals = pbh_empty(t, I32, each);
  task scratch = pbh_branch(t);
  array evidence = pbh_empty(&scratch, F32, SHAPE(frames->count, list[0], PB_EVIDENCE_FIELDS));
  array verdicts = pbh_empty(&scratch, I32, each);
  pbh_each(t, "prepare", frames->count, examine, &(inquiry){frames, suspects, evidence});
  RUN(t, judge_suspects, A(evidence), A(verdicts));
  int changed = 0;
  for (; changed < frames->count && pbh_ok(t); changed++) {
    array mosaic = frames->frames[changed]->mosaic;
    int32_t *counts = (int32_t *)at(originals, changed).data;
    for (int32_t n = 0; n < list[0]; n++) counts[n] = ((const uint16_t *)mosaic.data)[list[1 + n]];
    RUN(t, fill_pixels, A(suspects), A(at(verdicts, changed)), A(mosaic));
  }
  pbh_release(&scratch);
  return (filled_pixels){suspects, part(originals, 0, 0, changed)};
}

void pbh_restore_bad_pixels(const stack *frames, filled_pixels filled) {
  const int32_t *list = (const int32_t *)filled.suspects.data;
  for (int index = 0; index < filled.originals.axis[0].extent; index++) {
    uint16_t *mosaic = (uint16_t *)frames->frames[index]->mosaic.data;
    const int32_t *counts = (const int32_t *)at(filled.originals, index).data;
    for (int32_t n = 0; n < list[0]; n++) mosaic[list[1 + n]] = (uint16_t)counts[n];
  }
}
