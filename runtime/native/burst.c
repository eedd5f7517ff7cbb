/* A burst's life: its frames as they arrive, and the choice of the reference among them. */
#include <stdlib.h>
#include <string.h>

#include "host.h"

pocketburst_status pocketburst_create(const pocketburst_threads *threads, pocketburst **burst) {
  pocketburst_threads lent = threads ? *threads : (pocketburst_threads){.count = 1};
  if (!burst) return POCKETBURST_INVALID;
  *burst = nullptr;
  if (lent.count < 1 || lent.count > POCKETBURST_MAX_THREADS || (lent.count > 1 && !lent.spread))
    return POCKETBURST_INVALID;
  if (!(*burst = calloc(1, sizeof **burst))) return POCKETBURST_NO_MEMORY;
  (*burst)->threads = lent;
  return POCKETBURST_OK;
}

void pocketburst_destroy(pocketburst *burst) {
  for (int n = 0; burst && n <= burst->count; n++) pbh_free_frame(&burst->frames[n]);
  free(burst);
}

void pocketburst_cancel(pocketburst *burst) {
  if (burst) burst->cancelled = true;
}

const char *pocketburst_message(const pocketburst *burst) {
  return burst ? burst->message : "the burst is NULL";
}

static array surveys(pocketburst *burst, int count) {
  return wrapped(burst->surveys, F32, SHAPE(count, PB_SURVEY_FIELDS));
}

/* The next frame will arrive in its memory, so a full ring faults in no fresh pages. */
static void drop_oldest(pocketburst *burst) {
  frame oldest = burst->frames[0];
  size_t rest = (size_t)--burst->count;
  memmove(burst->frames, burst->frames + 1, rest * sizeof *burst->frames);
  memmove(burst->surveys, burst->surveys + 1, rest * sizeof *burst->surveys);
  burst->frames[burst->count] = oldest;
}

pocketburst_status pocketburst_keep(pocketburst *burst, int32_t frames) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (REQUIRE(&t, frames >= 1 && frames <= POCKETBURST_MAX_FRAMES,
              "a ring keeps 1 to %d frames, got %d", POCKETBURST_MAX_FRAMES, frames))
    for (burst->kept = frames; burst->count > frames; drop_oldest(burst))
      pbh_free_frame(&burst->frames[burst->count]);
  return pbh_end(&t);
}

int32_t pocketburst_count(const pocketburst *burst) { return burst ? burst->count : 0; }

pocketburst_status pocketburst_add_frame(pocketburst *burst, const pocketburst_frame *given) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  frame *kept = &burst->frames[burst->count];
  pbh_stage(&t, "read");
  if (REQUIRE(&t, burst->kept || burst->count < POCKETBURST_MAX_FRAMES,
              "a burst takes at most %d frames", POCKETBURST_MAX_FRAMES))
    pbh_receive(&t, kept, given);
  pbh_stage(&t, "prepare");
  array survey = at(surveys(burst, burst->count + 1), burst->count);
  RUN(&t, survey, A(kept->mosaic), A(calibration_of(kept)), A(survey));
  if (!pbh_ok(&t))
    pbh_free_frame(kept);
  else if (++burst->count > burst->kept && burst->kept)
    drop_oldest(burst);
  return pbh_end(&t);
}

stack pbh_merging_order(task *t, int32_t reference) {
  pocketburst *burst = t->burst;
  stack ordered = {};
  int32_t order[POCKETBURST_MAX_FRAMES];
  if (!REQUIRE(t, burst->count, "the burst has no frames")) return ordered;
  RUN(t, rank, A(surveys(burst, burst->count)), reference,
      A(wrapped(order, I32, SHAPE(burst->count))));
  array records = pbh_empty(t, F32, SHAPE(burst->count, PB_FRAME_FIELDS));
  if (!pbh_ok(t)) return ordered;
  for (; ordered.count < burst->count && order[ordered.count] >= 0; ordered.count++) {
    const frame *next = ordered.frames[ordered.count] = &burst->frames[order[ordered.count]];
    memcpy(at(records, ordered.count).data, next->calibration, sizeof next->calibration);
  }
  ordered.calibrations = part(records, 0, 0, ordered.count);
  ordered.height = burst->frames[0].mosaic.axis[0].extent;
  ordered.width = burst->frames[0].mosaic.axis[1].extent;
  return ordered;
}

pocketburst_status pocketburst_sharpest(pocketburst *burst, int32_t *index) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (REQUIRE(&t, index, "the index is NULL")) {
    stack ordered = pbh_merging_order(&t, -1);
    if (pbh_ok(&t)) *index = (int32_t)(ordered.frames[0] - burst->frames);
  }
  return pbh_end(&t);
}
