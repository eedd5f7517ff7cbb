/* A burst's life: its frames as they arrive, and the choice of the reference among them. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

enum { MAX_SHADING_SIDE = 4096, MAX_STOPS = 16 };

pocketburst_status pocketburst_create(const pocketburst_threads *threads, pocketburst **burst) {
  pocketburst_threads lent = threads ? *threads : (pocketburst_threads){.count = 1};
  if (!burst) return POCKETBURST_INVALID;
  *burst = NULL;
  if (lent.count < 1 || lent.count > POCKETBURST_MAX_THREADS || (lent.count > 1 && !lent.spread))
    return POCKETBURST_INVALID;
  if (!(*burst = calloc(1, sizeof **burst))) return POCKETBURST_NO_MEMORY;
  (*burst)->threads = lent;
  return POCKETBURST_OK;
}

static void free_frame(frame *kept) {
  free(kept->mosaic.data);
  free(kept->shading.data);
  *kept = (frame){0};
}

void pocketburst_destroy(pocketburst *burst) {
  for (int n = 0; burst && n < burst->count; n++) free_frame(&burst->frames[n]);
  free(burst);
}

void pocketburst_cancel(pocketburst *burst) {
  if (burst) burst->cancelled = true;
}

const char *pocketburst_message(const pocketburst *burst) {
  return burst ? burst->message : "the burst is NULL";
}

/* No range holds a NaN. */
static bool within(const float *values, int count, float low, float high) {
  for (int n = 0; n < count; n++)
    if (!(values[n] >= low && values[n] <= high)) return false;
  return true;
}

static bool check_layout(task *t, const pocketburst_frame *given) {
  const pocketburst *burst = t->burst;
  const float *first = burst->frames[0].calibration;
  int32_t width = given->width, height = given->height, pattern = given->pattern;
  return REQUIRE(t, burst->count < POCKETBURST_MAX_FRAMES, "a burst takes at most %d frames",
                 POCKETBURST_MAX_FRAMES) &&
         REQUIRE(t,
                 lesser(width, height) >= POCKETBURST_MIN_SIDE &&
                     greater(width, height) <= POCKETBURST_MAX_SIDE,
                 "a frame's sides must be from %d to %d pixels, got %dx%d", POCKETBURST_MIN_SIDE,
                 POCKETBURST_MAX_SIDE, width, height) &&
         REQUIRE(t, !given->counts != !given->fill, "a frame needs either counts or fill") &&
         REQUIRE(t, given->fill || given->stride_bytes >= (size_t)width * sizeof(uint16_t),
                 "stride_bytes must hold %d counts, got %zu", width, given->stride_bytes) &&
         REQUIRE(t, pattern >= POCKETBURST_RGGB && pattern <= POCKETBURST_BGGR,
                 "pattern must be from 0 to 3, got %d", pattern) &&
         REQUIRE(
             t,
             !burst->count || (width == first[PB_FRAME_WIDTH] && height == first[PB_FRAME_HEIGHT] &&
                               pattern == first[PB_FRAME_RED_X] + 2 * first[PB_FRAME_RED_Y]),
             "frame %d differs from frame 0 in size or pattern", burst->count);
}

static bool check_calibration(task *t, const pocketburst_frame *given) {
  int32_t columns = given->shading_columns, rows = given->shading_rows;
  bool is_above_black = true;
  for (int site = 0; site < 4; site++) is_above_black &= given->white > given->black[site];
  return REQUIRE(t, within(given->black, 4, -FLT_MAX, FLT_MAX), "black must be finite") &&
         REQUIRE(t, is_above_black && within(&given->white, 1, FLT_MIN, FLT_MAX),
                 "white must be finite, and above black and 0") &&
         REQUIRE(t, within(&given->exposure, 1, 0, FLT_MAX), "exposure must be positive or 0") &&
         REQUIRE(t, within(given->shot, 3, 0, 1) && within(given->read, 3, 0, 1),
                 "shot and read must be from 0 to 1") &&
         REQUIRE(t, within(given->neutral, 3, FLT_MIN, FLT_MAX), "neutral must be positive") &&
         REQUIRE(t, within(given->camera_to_srgb, 9, -FLT_MAX, FLT_MAX),
                 "camera_to_srgb must be finite") &&
         REQUIRE(t, !within(given->camera_to_srgb, 9, 0, 0), "camera_to_srgb is all zeros") &&
         REQUIRE(t, within(&given->baseline_exposure, 1, -MAX_STOPS, MAX_STOPS),
                 "baseline_exposure must be within %d stops", MAX_STOPS) &&
         REQUIRE(t, within(&given->exposure_bias, 1, -FLT_MAX, FLT_MAX),
                 "exposure_bias must be finite") &&
         REQUIRE(t,
                 !given->shading ||
                     (lesser(columns, rows) >= 1 && greater(columns, rows) <= MAX_SHADING_SIDE &&
                      within(given->shading, 3 * columns * rows, FLT_MIN, FLT_MAX)),
                 "shading must be positive gains, from 1 to %d a side", MAX_SHADING_SIDE);
}

static void write_calibration(float *record, const pocketburst_frame *given) {
  record[PB_FRAME_WIDTH] = (float)given->width;
  record[PB_FRAME_HEIGHT] = (float)given->height;
  record[PB_FRAME_RED_X] = (float)(given->pattern % 2);
  record[PB_FRAME_RED_Y] = (float)(given->pattern / 2);
  memcpy(record + PB_FRAME_BLACK, given->black, sizeof given->black);
  record[PB_FRAME_WHITE] = given->white;
  record[PB_FRAME_EXPOSURE] = given->exposure;
  memcpy(record + PB_FRAME_NOISE, given->shot, sizeof given->shot);
  memcpy(record + PB_FRAME_NOISE + 3, given->read, sizeof given->read);
  record[PB_FRAME_HAS_NOISE] = !within(record + PB_FRAME_NOISE, 6, 0, 0);
  memcpy(record + PB_FRAME_NEUTRAL, given->neutral, sizeof given->neutral);
  memcpy(record + PB_FRAME_MATRIX, given->camera_to_srgb, sizeof given->camera_to_srgb);
  record[PB_FRAME_BASELINE_EXPOSURE] = given->baseline_exposure;
  record[PB_FRAME_EXPOSURE_BIAS] = given->exposure_bias;
}

static void copy_frame(task *t, frame *kept, const pocketburst_frame *given) {
  static const float no_shading[] = {1, 1, 1};
  shape size = SHAPE(given->height, given->width);
  shape grid =
      given->shading ? SHAPE(given->shading_rows, given->shading_columns, 3) : SHAPE(1, 1, 3);
  kept->mosaic = wrapped(malloc(shape_bytes(U16, size)), U16, size);
  kept->shading = wrapped(malloc(shape_bytes(F32, grid)), F32, grid);
  if (!kept->mosaic.data || !kept->shading.data) {
    pbh_fail(t, POCKETBURST_NO_MEMORY, "not enough memory for frame %d", t->burst->count);
    return;
  }
  write_calibration(kept->calibration, given);
  memcpy(kept->shading.data, given->shading ? given->shading : no_shading, shape_bytes(F32, grid));
  for (int32_t y = 0; given->counts && y < given->height; y++)
    memcpy(at(kept->mosaic, y).data,
           (const uint8_t *)given->counts + (size_t)y * given->stride_bytes,
           (size_t)given->width * sizeof(uint16_t));
  if (given->fill && given->fill(given->user, (uint16_t *)kept->mosaic.data))
    pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "frame %d could not be filled", t->burst->count);
}

static array surveys(pocketburst *burst, int count) {
  return wrapped(burst->surveys, F32, SHAPE(count, PB_SURVEY_FIELDS));
}

pocketburst_status pocketburst_add_frame(pocketburst *burst, const pocketburst_frame *given) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (REQUIRE(&t, given, "the frame is NULL") && check_layout(&t, given) &&
      check_calibration(&t, given)) {
    frame *kept = &burst->frames[burst->count];
    pbh_stage(&t, "read");
    copy_frame(&t, kept, given);
    pbh_stage(&t, "prepare");
    array survey = at(surveys(burst, burst->count + 1), burst->count);
    RUN(&t, survey, A(kept->mosaic), A(calibration_of(kept)), A(survey));
    if (pbh_ok(&t))
      burst->count++;
    else
      free_frame(kept);
  }
  return pbh_end(&t);
}

stack pbh_merging_order(task *t, int32_t reference) {
  pocketburst *burst = t->burst;
  stack ordered = {0};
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
