/* What the host's files share. They mirror the Python host in pocketburst/pipeline.
 *
 * The first failure on any thread is kept in the burst. From then on allocations give NULL and
 * kernels are skipped, so code needs to ask `pbh_ok` only before it touches memory itself. */
#ifndef POCKETBURST_HOST_H
#define POCKETBURST_HOST_H

#include <stdatomic.h>

#include "array.h"
#include "support.h"

#define POCKETBURST_API EXPORT
#include "pocketburst.h"

typedef pocketburst_rect rect;

typedef enum { BAYER, QUAD, PICTURE } frame_kind;

/* A frame that is not a Bayer mosaic is analysed on a guide that is one, and is merged as PB_PARTS
 * more. The calibration, and all positions but a photo's, are the guide's. */
typedef struct {
  frame_kind kind;
  int32_t width, height;
  array image;   /* (height, width) counts for QUAD, and (height, 3 * width) codes for PICTURE. */
  array mosaic;  /* (height, width) counts: the frame's own, or its guide. */
  array shading; /* (rows, columns, 3) gains. */
  float calibration[PB_FRAME_FIELDS];
} frame;

/* The frame's pixels across one of its guide's. */
static inline int32_t step_of(const frame *source) { return source->kind == QUAD ? 2 : 1; }

/* A picture's code for white, or 0 for a sensor's counts. */
static inline float peak_of(const frame *source) { return source->kind == PICTURE ? UINT8_MAX : 0; }

static inline int32_t parts_of(const frame *source) { return source->kind == BAYER ? 1 : PB_PARTS; }

/* (height, width, 3) */
static inline array rgb_of(const frame *picture) {
  return reshaped(picture->image, SHAPE(picture->height, picture->width, 3));
}

struct pocketburst {
  pocketburst_threads threads;
  int count, kept; /* The second is the size of the ring, or 0. */
  /* The one after the last is where a frame arrives. It may hold a dropped frame's memory. */
  frame frames[POCKETBURST_MAX_FRAMES + 1];
  float surveys[POCKETBURST_MAX_FRAMES + 1][PB_SURVEY_FIELDS];
  atomic_int status;
  atomic_bool cancelled;
  char message[600];
};

/* task.c ------------------------------------------------------------------------------------- */

/* One thread's share of a call, and the memory that it has taken. */
typedef struct {
  pocketburst *burst;
  int thread;
  struct block *blocks, *last_used;
} task;

/* These two enclose a public call. The second frees the task's memory. */
task pbh_begin(pocketburst *burst);
pocketburst_status pbh_end(task *t);

/* A task whose memory can be freed sooner than its parent's. */
static inline task pbh_branch(const task *t) {
  return (task){t->burst, t->thread, nullptr, nullptr};
}
void pbh_release(task *t);

bool pbh_ok(task *t);
[[gnu::format(printf, 3, 4)]]
void pbh_fail(task *t, pocketburst_status status, const char *format, ...);
void pbh_stage(task *t, const char *name);

/* Refuses an argument unless a condition holds, and gives whether all is well so far. */
#define REQUIRE(t, holds, ...) \
  (pbh_ok(t) && ((holds) || (pbh_fail(t, POCKETBURST_INVALID, __VA_ARGS__), false)))

#define RUN(t, kernel, ...)                                                \
  do {                                                                     \
    if (pbh_ok(t)) pbh_check_kernel(t, #kernel, pb_##kernel(__VA_ARGS__)); \
  } while (0)

/* Runs one of two kernels, as a tensor holds bytes or floats. */
#define RUN_FOR(t, tensor, for_bytes, for_floats, ...) \
  do {                                                 \
    if ((tensor).type == U8)                           \
      RUN(t, for_bytes, __VA_ARGS__);                  \
    else                                               \
      RUN(t, for_floats, __VA_ARGS__);                 \
  } while (0)
void pbh_check_kernel(task *t, const char *name, int result);

/* These arrays live as long as the task. */
array pbh_empty(task *t, element type, shape sizes);
array pbh_filled(task *t, float value, shape sizes);

/* Calls `step` for each index on the burst's threads. What a step allocates is reused by the next.
 */
typedef void step_function(task *t, const void *context, int index);
void pbh_each(task *t, const char *stage, int count, step_function *step, const void *context);

/* Rounds towards minus infinity, as Python's // does. */
static inline int32_t floor_div(int32_t a, int32_t b) { return a / b - (a % b < 0); }
static inline int32_t ceil_div(int32_t a, int32_t b) { return -floor_div(-a, b); }
static inline int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t greater(int32_t a, int32_t b) { return a > b ? a : b; }

static inline rect grown(rect area, int32_t margin) {
  return (rect){area.x - margin, area.y - margin, area.width + 2 * margin,
                area.height + 2 * margin};
}

/* The same elements, with the first two axes starting at an area's corner. */
static inline array placed(array view, rect area) {
  return moved(moved(view, 0, area.y), 1, area.x);
}

/* The pixels of a frame's guide that cover some of its own. */
static inline rect under_guide(const frame *source, rect area) {
  int32_t step = step_of(source), x = area.x / step, y = area.y / step;
  return (rect){x, y, ceil_div(area.x + area.width, step) - x,
                ceil_div(area.y + area.height, step) - y};
}

static inline array calibration_of(const frame *source) {
  return wrapped(source->calibration, F32, SHAPE(PB_FRAME_FIELDS));
}

/* The frames that are merged, the reference first. */
typedef struct {
  int count;
  int32_t width, height;
  const frame *frames[POCKETBURST_MAX_FRAMES];
  array calibrations; /* (frames, PB_FRAME_FIELDS) */
} stack;

/* frame.c: checks a frame and copies it, into the memory that `kept` has if it has any. */
void pbh_receive(task *t, frame *kept, const pocketburst_frame *given);
void pbh_free_frame(frame *kept);

/* burst.c: with -1 for `reference`, the sharpest frame leads. Copies are left out. */
stack pbh_merging_order(task *t, int32_t reference);

/* bad_pixels.c ------------------------------------------------------------------------------- */

typedef struct {
  array suspects, originals; /* The second has a row for each frame, or none if nothing changed. */
} filled_pixels;

/* Fills them in the burst's own mosaics. They are restored so that a render can be repeated. */
filled_pixels pbh_fill_bad_pixels(task *t, const stack *frames);
void pbh_restore_bad_pixels(const stack *frames, filled_pixels filled);

/* align.c ------------------------------------------------------------------------------------ */

enum { MAX_LEVELS = 16 };

/* How the light differs between the frames, on an overview. See `Light` in align.py. */
typedef struct {
  array views, exposures, bands, lit, uneven;
} lighting;

/* What is known once the overview, the finest level that fits one panel, has been aligned. */
typedef struct {
  array levels[MAX_LEVELS]; /* (frames, height, width) with a border. */
  int finest;               /* The overview's number. */
  array calibrations, motion;
  bool flickers; /* Whether the alignment has to ignore bands. */
  lighting light;
} coarse_alignment;

/* (frames, PB_VIEW_FIELDS, height, width) overviews, as if nothing had moved. */
array pbh_still_views(task *t, const stack *frames);

/* The pyramids take their memory from a task of their own. */
coarse_alignment pbh_align_coarsely(task *t, task *pyramids, const stack *frames);

/* The motion under an area of blocks, on one thread or on all. */
array pbh_refine_motion(task *t, const coarse_alignment *coarse, rect area, bool on_all_threads);

/* prepare.c ---------------------------------------------------------------------------------- */

typedef struct {
  const stack *frames;
  lighting light;
  array motion, noise, weights, highlights, levels;
  array tolerance; /* What rejection takes for the noise. The weights are those of each part. */
  bool may_blend;  /* Whether any tile may be blended with an enlargement of the frames. */
} aligned_burst;

/* A burst of which nothing has been measured: it has no motion and no light yet. */
aligned_burst pbh_unmeasured(task *t, const stack *frames);

/* Cells that the removal of colour mottle needs around a tile; 0 if it has nothing to do. */
static inline int32_t mottle_margin(const aligned_burst *burst) {
  const float *levels = (const float *)burst->levels.data;
  return levels && levels[PB_LEVEL_MOTTLE] ? PB_MOTTLE_REACH : 0;
}

/* Whole blocks of every frame, with one block of margin. */
typedef struct {
  array samples, placement;
} window;

/* Aligns the frames under an area of blocks, and measures their exposure and noise. */
aligned_burst pbh_prepare(task *t, const stack *frames, rect area);

/* The first part of every frame, then the second, up to so many. */
window pbh_gather(task *t, const aligned_burst *burst, rect area, int32_t parts);

/* merge.c ------------------------------------------------------------------------------------ */

typedef struct {
  rect window; /* The blocks of the sensor that it reads. */
  rect cells;  /* What the network gives, in the window's coordinates. */
  rect shown;  /* The blocks of the window whose pixels the photo takes from it. */
} tile;

typedef struct {
  const aligned_burst *burst;
  window window;
  array trust, weights, maps; /* The first two have every part. */
} merged_window;

merged_window pbh_merge(task *t, const aligned_burst *burst, rect area,
                        const pocketburst_network *network);

/* (height, width, groups, PB_GROUP_FEATURES) for some cells of the window. */
array pbh_features(task *t, const merged_window *merged, rect cells, int32_t grid,
                   pocketburst_port port);

static inline element element_of(pocketburst_port port) {
  return port.type == POCKETBURST_FLOAT32 ? F32 : U8;
}

/* A port as a kernel's argument. */
#define PORT(port)                                                                          \
  A(wrapped((float[PB_PORT_FIELDS]){[PB_PORT_SCALE] = (port).scale,                         \
                                    [PB_PORT_ZERO_POINT] = (port).zero_point,               \
                                    [PB_PORT_IS_SIGNED] = (port).type == POCKETBURST_INT8}, \
            F32, SHAPE(PB_PORT_FIELDS)))

/* refine.c ----------------------------------------------------------------------------------- */

/* What the low-pass lacks: the base network's output + strength * the refiner's change.
 * Each is (height, width, 3, pixels in a cell). */
typedef struct {
  array base, change;
  pocketburst_port base_port, change_port;
  float strength;
} detail;

bool pbh_check_network(task *t, const pocketburst_network *network);

/* A graph of version 1 or 2 takes floats in blocks, and its halo includes the merge's own. */
bool pbh_in_blocks(const pocketburst_network *network);

/* Cells of a window that a tile needs around it. */
int32_t pbh_reach(const pocketburst_network *network);

/* Cells at each side of a tile that later steps or the correction get wrong, for lack of a halo. */
static inline int32_t tile_margin(const pocketburst_network *network) {
  return network->steps > 1 ? PB_SAMPLER_MARGIN : network->correct ? PB_CORRECTION_MARGIN : 0;
}

detail pbh_run_network(task *t, const pocketburst_network *network, const merged_window *merged,
                       tile place);

/* correct.c ---------------------------------------------------------------------------------- */

/* The same detail, with one step of back-projection as part of its change. */
detail pbh_corrected(task *t, const merged_window *merged, detail lacking, int32_t scale);

/* develop.c ---------------------------------------------------------------------------------- */

typedef struct {
  const aligned_burst *burst;
  array grid; /* The look. */
  float exposure;
  int32_t mode;
  element codes;
} developer;

developer pbh_developer(task *t, const aligned_burst *burst, const pocketburst_photo *photo);

/* (rows, columns, 3) codes for a tile's cells. */
array pbh_develop(task *t, const developer *with, const merged_window *merged, detail lacking,
                  tile place, int32_t scale);

/* The same for some pixels of the reference alone, with their coordinates. */
array pbh_single_frame(task *t, const developer *with, rect area);

#endif
