/* Fills hot and dead pixels. */
#include "host.h"

typedef struct {
  const stack *frames;
  array suspects, evidence;
} inquiry;

static void examine(task *t, const void *context, int index) {
  const inquiry *on = context;
  const frame *source = on->frames->frames[index];
  array image = source->kind == QUAD ? source->image : source->mosaic;
  RUN(t, examine_suspects, A(source->mosaic), A(image), step_of(source),
      A(at(on->frames->calibrations, index)), A(on->suspects), A(at(on->evidence, index)));
}

/* What filling a suspect may change: that pixel of the mosaic, and those of a quad's square. */
static int32_t pixels_under(const frame *source) { return source->kind == QUAD ? 5 : 1; }

static uint16_t *pixel_under(const frame *source, int32_t suspect, int32_t number) {
  if (!number--) return (uint16_t *)source->mosaic.data + suspect;
  int32_t across = source->mosaic.axis[1].extent;
  array row = at(source->image, suspect / across * 2 + number / 2);
  return (uint16_t *)at(row, suspect % across * 2 + number % 2).data;
}

static void exchange(const frame *source, const int32_t *list, array originals, bool is_restoring) {
  uint16_t *saved = (uint16_t *)originals.data;
  for (int32_t n = 0; n < list[0]; n++) {
    for (int32_t number = 0; number < pixels_under(source); number++, saved++) {
      uint16_t *pixel = pixel_under(source, list[1 + n], number);
      if (is_restoring)
        *pixel = *saved;
      else
        *saved = *pixel;
    }
  }
}

filled_pixels pbh_fill_bad_pixels(task *t, const stack *frames) {
  if (frames->frames[0]->kind == PICTURE) return (filled_pixels){}; /* Its camera has done so. */
  int32_t room = frames->width * frames->height / PB_PIXELS_PER_SUSPECT;
  array suspects = pbh_empty(t, I32, SHAPE(2 + room));
  RUN(t, find_suspects, A(frames->frames[0]->mosaic), A(frames->frames[frames->count - 1]->mosaic),
      A(at(frames->calibrations, 0)), frames->count > 1, A(suspects));
  const int32_t *list = (const int32_t *)suspects.data; /* Their count, then their places. */
  if (!pbh_ok(t) || !list[0]) return (filled_pixels){};

  array originals =
      pbh_empty(t, U16, SHAPE(frames->count, list[0], pixels_under(frames->frames[0])));
  task scratch = pbh_branch(t);
  array evidence = pbh_empty(&scratch, F32, SHAPE(frames->count, list[0], PB_EVIDENCE_FIELDS));
  array verdicts = pbh_empty(&scratch, I32, SHAPE(frames->count, list[0]));
  pbh_each(t, "prepare", frames->count, examine, &(inquiry){frames, suspects, evidence});
  RUN(t, judge_suspects, A(evidence), A(verdicts));
  int changed = 0;
  for (; changed < frames->count && pbh_ok(t); changed++) {
    const frame *source = frames->frames[changed];
    exchange(source, list, at(originals, changed), false);
    RUN(t, fill_pixels, A(suspects), A(at(verdicts, changed)), A(source->mosaic));
    if (source->kind == QUAD)
      RUN(t, fill_squares, A(suspects), A(at(verdicts, changed)), step_of(source),
          A(source->image));
  }
  pbh_release(&scratch);
  return (filled_pixels){suspects, part(originals, 0, 0, changed)};
}

void pbh_restore_bad_pixels(const stack *frames, filled_pixels filled) {
  const int32_t *list = (const int32_t *)filled.suspects.data;
  for (int index = 0; index < filled.originals.axis[0].extent; index++)
    exchange(frames->frames[index], list, at(filled.originals, index), true);
}
