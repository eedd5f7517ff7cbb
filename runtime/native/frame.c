/* A frame as it arrives: its checks, and its copy. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

enum { MAX_SHADING_SIDE = 4096, MAX_STOPS = 16 };

void pbh_free_frame(frame *kept) {
  free(kept->image.data);
  free(kept->mosaic.data);
  free(kept->shading.data);
  *kept = (frame){};
}

/* No range holds a NaN. */
static bool within(const float *values, int count, float low, float high) {
  for (int n = 0; n < count; n++)
    if (!(values[n] >= low && values[n] <= high)) return false;
  return true;
}

static frame_kind kind_of(const pocketburst_frame *given) {
  return given->format == POCKETBURST_YUV420 ? PICTURE : given->is_quad ? QUAD : BAYER;
}

/* A picture's guide holds light, in sRGB's own colours. */
static pocketburst_frame as_picture(const pocketburst_frame *given) {
  return (pocketburst_frame){.format = given->format,
                             .data = given->data,
                             .stride_bytes = given->stride_bytes,
                             .chroma = given->chroma,
                             .fill = given->fill,
                             .width = given->width,
                             .height = given->height,
                             .white = PB_PICTURE_WHITE,
                             .neutral = {1, 1, 1},
                             .camera_to_srgb = {1, 0, 0, 0, 1, 0, 0, 0, 1},
                             .exposure_bias = given->exposure_bias};
}

static bool check_layout(task *t, const pocketburst_frame *given) {
  const frame *first = &t->burst->frames[0];
  int32_t width = given->width, height = given->height, pattern = given->pattern;
  int32_t least = POCKETBURST_MIN_SIDE * (given->is_quad ? 2 : 1);
  bool is_alike =
      width == first->width && height == first->height && kind_of(given) == first->kind &&
      pattern == first->calibration[PB_FRAME_RED_X] + 2 * first->calibration[PB_FRAME_RED_Y];
  return REQUIRE(t,
                 lesser(width, height) >= least && greater(width, height) <= POCKETBURST_MAX_SIDE,
                 "a frame's sides must be from %d to %d pixels, got %dx%d", least,
                 POCKETBURST_MAX_SIDE, width, height) &&
         REQUIRE(t, pattern >= POCKETBURST_RGGB && pattern <= POCKETBURST_BGGR,
                 "pattern must be from 0 to 3, got %d", pattern) &&
         REQUIRE(t, !t->burst->count || is_alike,
                 "frame %d differs from frame 0 in size, kind or pattern", t->burst->count);
}

/* Without any padding. */
static int32_t row_bytes(const pocketburst_frame *given) {
  int32_t pixels = given->left + given->width;
  if (given->format == POCKETBURST_YUV420) return pixels;
  return given->format == POCKETBURST_RAW10 ? ceil_div(pixels, 4) * 5 : 2 * pixels;
}

static bool check_stride(task *t, size_t stride, int32_t bytes) {
  return REQUIRE(t, stride >= (size_t)bytes && stride <= INT32_MAX,
                 "stride_bytes must hold a row of %d bytes, got %zu", bytes, stride);
}

static bool check_chroma(task *t, const pocketburst_frame *given) {
  pocketburst_chroma chroma = given->chroma;
  return REQUIRE(t, chroma.blue && chroma.red && (chroma.step_bytes == 1 || chroma.step_bytes == 2),
                 "YUV needs two planes of chroma, with a step of 1 or 2 bytes") &&
         check_stride(t, chroma.stride_bytes, (given->width - 1) / 2 * chroma.step_bytes + 1);
}

static bool check_pixels(task *t, const pocketburst_frame *given) {
  int32_t format = given->format;
  if (!REQUIRE(t, format >= POCKETBURST_RAW16 && format <= POCKETBURST_YUV420,
               "format must be from 0 to 2, got %d", format) ||
      !REQUIRE(t, !given->data != !given->fill, "a frame needs either data or fill"))
    return false;
  if (given->fill) return REQUIRE(t, format == POCKETBURST_RAW16, "fill gives only RAW16");
  return REQUIRE(t, given->left >= 0 && given->left <= POCKETBURST_MAX_SIDE,
                 "left must be from 0 to %d, got %d", POCKETBURST_MAX_SIDE, given->left) &&
         check_stride(t, given->stride_bytes, row_bytes(given)) &&
         (format != POCKETBURST_YUV420 || check_chroma(t, given));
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

static void write_calibration(frame *kept, const pocketburst_frame *given) {
  float *record = kept->calibration;
  record[PB_FRAME_WIDTH] = (float)kept->mosaic.axis[1].extent;
  record[PB_FRAME_HEIGHT] = (float)kept->mosaic.axis[0].extent;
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
  record[PB_FRAME_IS_MANUAL] = given->is_manual != 0;
}

static array plane(const void *data, int32_t rows, int32_t columns, size_t stride, int32_t step) {
  array bytes = wrapped(data, U8, SHAPE(rows, columns));
  bytes.axis[0].stride = (int32_t)stride;
  bytes.axis[1].stride = step;
  return bytes;
}

static void copy_counts(task *t, array to, const pocketburst_frame *given) {
  if (given->fill) {
    if (given->fill(given->user, (uint16_t *)to.data))
      pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "frame %d could not be filled", t->burst->count);
    return;
  }
  array rows = plane(given->data, given->height, row_bytes(given), given->stride_bytes, 1);
  if (given->format == POCKETBURST_RAW10)
    RUN(t, unpack_raw10, A(rows), given->left, A(to));
  else
    for (int32_t y = 0; y < given->height; y++)
      memcpy(at(to, y).data, at(rows, y).data + 2 * given->left, 2 * (size_t)given->width);
}

static void copy_picture(task *t, array rgb, const pocketburst_frame *given) {
  pocketburst_chroma chroma = given->chroma;
  int32_t rows = ceil_div(given->height, 2), columns = ceil_div(given->width, 2);
  RUN(t, yuv_to_rgb, A(plane(given->data, given->height, given->width, given->stride_bytes, 1)),
      A(plane(chroma.blue, rows, columns, chroma.stride_bytes, chroma.step_bytes)),
      A(plane(chroma.red, rows, columns, chroma.stride_bytes, chroma.step_bytes)), chroma.is_bt709,
      chroma.is_limited, A(rgb));
}

/* Memory that is there already has the size, since a burst's frames are alike. */
static void reserve(task *t, array *own, element type, shape sizes) {
  if (!own->data) *own = wrapped(malloc(shape_bytes(type, sizes)), type, sizes);
  if (!own->data)
    pbh_fail(t, POCKETBURST_NO_MEMORY, "not enough memory for frame %d", t->burst->count);
}

static void copy_frame(task *t, frame *kept, const pocketburst_frame *given) {
  static const float no_shading[] = {1, 1, 1};
  int32_t width = given->width, height = given->height;
  shape grid =
      given->shading ? SHAPE(given->shading_rows, given->shading_columns, 3) : SHAPE(1, 1, 3);
  free(kept->shading.data);
  *kept = (frame){kind_of(given), width, height, kept->image, kept->mosaic, {}, {}};
  if (kept->kind == QUAD) reserve(t, &kept->image, U16, SHAPE(height, width));
  if (kept->kind == PICTURE) reserve(t, &kept->image, U8, SHAPE(height, 3 * width));
  reserve(t, &kept->mosaic, U16, SHAPE(height / step_of(kept), width / step_of(kept)));
  reserve(t, &kept->shading, F32, grid);
  if (!pbh_ok(t)) return;
  write_calibration(kept, given);
  memcpy(kept->shading.data, given->shading ? given->shading : no_shading, shape_bytes(F32, grid));
  if (kept->kind == PICTURE) {
    copy_picture(t, rgb_of(kept), given);
    RUN(t, guide_rgb_u8, A(kept->image), peak_of(kept), given->white, A(kept->mosaic));
  } else if (kept->kind == QUAD) {
    copy_counts(t, kept->image, given);
    RUN(t, guide_quad_u16, A(kept->image), peak_of(kept), given->white, A(kept->mosaic));
  } else {
    copy_counts(t, kept->mosaic, given);
  }
}

void pbh_receive(task *t, frame *kept, const pocketburst_frame *given) {
  if (!REQUIRE(t, given, "the frame is NULL")) return;
  pocketburst_frame whole = kind_of(given) == PICTURE ? as_picture(given) : *given;
  if (check_layout(t, &whole) && check_pixels(t, &whole) && check_calibration(t, &whole))
    copy_frame(t, kept, &whole);
}
