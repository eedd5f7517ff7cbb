/* Motion from the reference to every other frame, coarse to fine, and the frames' brightness.
 *
 * A motion field is (frames, PB_MOTION_FIELDS, rows, columns), with x and y in its level's
 * pixels. It covers only the panels that were aligned, so a kernel refuses to read anywhere else.
 */
#include "host.h"

enum { PANEL_SIDE = PB_PANEL_BLOCKS * PB_BLOCK_CELLS };
static constexpr rect ONE_PANEL = {0, 0, 1, 1};

/* Without the border. */
static int32_t height_of(array level) { return level.axis[1].extent - 2 * PB_PYRAMID_BORDER; }
static int32_t width_of(array level) { return level.axis[2].extent - 2 * PB_PYRAMID_BORDER; }

typedef struct {
  const stack *frames;
  array exposures;
  const array *levels;
  int count;
} pyramid_plan;

static void fill_pyramid(task *t, const void *context, int index) {
  const pyramid_plan *plan = context;
  const stack *frames = plan->frames;
  array finer = reshaped(frames->frames[index]->mosaic, SHAPE(1, frames->height, frames->width));
  for (int number = 0; number < plan->count; number++) {
    array coarser = moved(part(plan->levels[number], 0, index, 1), 0, 0);
    RUN(t, halve, A(finer), A(at(frames->calibrations, index)),
        ((const float *)plan->exposures.data)[index], A(coarser));
    finer = inset(coarser, PB_PYRAMID_BORDER);
  }
}

/* Gives the count of levels, each half the size of the last. */
static int build_pyramids(task *t, const stack *frames, array exposures, array *levels) {
  int count = 0;
  int32_t height = frames->height, width = frames->width, border = PB_PYRAMID_BORDER;
  while (!count || greater(height, width) > PB_TOP_SIDE) {
    height = ceil_div(height, 2);
    width = ceil_div(width, 2);
    shape size = SHAPE(frames->count, height + 2 * border, width + 2 * border);
    levels[count++] = with_corner(pbh_empty(t, U16, size), -border, -border);
  }
  pbh_each(t, "align", frames->count, fill_pyramid,
           &(pyramid_plan){frames, exposures, levels, count});
  return count;
}

static array no_motion(task *t, int32_t frames, rect panels) {
  int32_t side = PB_PANEL_BLOCKS;
  array motion =
      pbh_filled(t, 0, SHAPE(frames, PB_MOTION_FIELDS, panels.height * side, panels.width * side));
  return with_corner(motion, panels.y * side, panels.x * side);
}

typedef struct {
  const stack *frames;
  array thumbnails;
} shrinking;

static void shrink(task *t, const void *context, int index) {
  const shrinking *plan = context;
  RUN(t, thumbnail, A(plan->frames->frames[index]->mosaic),
      A(at(plan->frames->calibrations, index)), A(at(plan->thumbnails, index)));
}

static array thumbnails_of(task *t, const stack *frames) {
  int32_t height = frames->height, width = frames->width;
  do height = ceil_div(height, 2), width = ceil_div(width, 2);
  while (greater(height, width) > PANEL_SIDE);
  array thumbnails = pbh_empty(t, F32, SHAPE(frames->count, PB_THUMBNAIL_FIELDS, height, width));
  pbh_each(t, "align", frames->count, shrink, &(shrinking){frames, thumbnails});
  return thumbnails;
}

static array views_of(task *t, const stack *frames, array thumbnails, array motion) {
  int32_t height = thumbnails.axis[2].extent, width = thumbnails.axis[3].extent;
  array views = pbh_empty(t, F32, SHAPE(frames->count, PB_VIEW_FIELDS, height, width));
  RUN(t, overview, A(thumbnails), A(frames->calibrations), A(frames->frames[0]->shading), A(motion),
      A(views));
  return views;
}

array pbh_still_views(task *t, const stack *frames) {
  array thumbnails = thumbnails_of(t, frames);
  return views_of(t, frames, thumbnails, no_motion(t, frames->count, ONE_PANEL));
}

/* Sets the views and the exposures under the present motion. */
static void measure_exposures(task *t, coarse_alignment *coarse, const stack *frames,
                              array thumbnails, bool is_aligned) {
  lighting *light = &coarse->light;
  light->views = views_of(t, frames, thumbnails, coarse->motion);
  light->exposures = pbh_empty(t, F32, SHAPE(frames->count));
  RUN(t, exposures, A(light->views), A(frames->calibrations), is_aligned, A(light->exposures));
}

static void align_top(task *t, coarse_alignment *coarse, int top, array exposures) {
  int32_t count = exposures.axis[0].extent;
  for (int number = top; number >= coarse->finest && count > 1; number--) {
    for (int turn = 0; turn < PB_TOP_ROUNDS; turn++) {
      array guess = coarse->motion;
      coarse->motion = no_motion(t, count, ONE_PANEL);
      RUN(t, align, A(coarse->levels[number]), A(coarse->calibrations), A(exposures), A(guess),
          number, turn > 0, coarse->flickers, A(others(coarse->motion)));
    }
  }
}

/* Goes on from the rough exposures. Gives whether there may be bands, or, if the alignment ignores
 * them, whether there are. */
static bool align_overview(task *t, coarse_alignment *coarse, const stack *frames, array thumbnails,
                           int top) {
  lighting *light = &coarse->light;
  int32_t height = thumbnails.axis[2].extent, width = thumbnails.axis[3].extent, verdicts[2] = {};
  align_top(t, coarse, top, light->exposures);
  measure_exposures(t, coarse, frames, thumbnails, true);
  light->bands = pbh_empty(t, F32, SHAPE(frames->count, 3, height));
  light->lit = pbh_empty(t, F32, SHAPE(height, width));
  RUN(t, find_bands, A(light->views), A(light->exposures), A(light->bands), A(light->lit),
      A(wrapped(verdicts, I32, SHAPE(2))));
  return verdicts[coarse->flickers];
}

coarse_alignment pbh_align_coarsely(task *t, task *pyramids, const stack *frames) {
  coarse_alignment coarse = {.calibrations = frames->calibrations};
  array thumbnails = thumbnails_of(pyramids, frames);
  int32_t count = frames->count, height = thumbnails.axis[2].extent,
          width = thumbnails.axis[3].extent;
  lighting *light = &coarse.light;
  coarse.motion = no_motion(t, count, ONE_PANEL);
  measure_exposures(t, &coarse, frames, thumbnails, false);
  int top = build_pyramids(pyramids, frames, light->exposures, coarse.levels) - 1;
  const array *levels = coarse.levels;
  while (greater(height_of(levels[coarse.finest]), width_of(levels[coarse.finest])) > PANEL_SIDE)
    coarse.finest++;
  coarse_alignment banded = coarse;
  banded.flickers = true;
  /* Ignoring bands costs the alignment some of its evidence, so they have to be confirmed. */
  if (align_overview(t, &coarse, frames, thumbnails, top) &&
      align_overview(t, &banded, frames, thumbnails, top))
    coarse = banded;
  light->uneven = pbh_empty(t, F32, SHAPE(count, height, width));
  RUN(t, uneven, A(light->views), A(light->exposures), A(light->bands), A(light->lit),
      A(light->uneven));
  return coarse;
}

typedef struct {
  const coarse_alignment *coarse;
  int number;
  array above, motion;
} level_plan;

static void align_row(task *t, const void *context, int row) {
  const level_plan *plan = context;
  const coarse_alignment *coarse = plan->coarse;
  int32_t top = plan->motion.axis[2].min + row * PB_PANEL_BLOCKS;
  RUN(t, align, A(coarse->levels[plan->number]), A(coarse->calibrations),
      A(coarse->light.exposures), A(plan->above), plan->number, false, coarse->flickers,
      A(part(others(plan->motion), 2, top, PB_PANEL_BLOCKS)));
}

/* The panel of a level above a block of level 0, along a side of so many pixels. */
static int32_t panel_above(int32_t block, int32_t side, int number) {
  return lesser(greater(block, 0), (side - 1) / PB_BLOCK_CELLS) / PB_PANEL_BLOCKS >> number;
}

array pbh_refine_motion(task *t, const coarse_alignment *coarse, rect area, bool on_all_threads) {
  int32_t width = width_of(coarse->levels[0]), height = height_of(coarse->levels[0]);
  int32_t frames = coarse->motion.axis[0].extent;
  array motion = coarse->motion;
  for (int number = coarse->finest - 1; number >= 0; number--) {
    rect panels = {panel_above(area.x, width, number), panel_above(area.y, height, number), 0, 0};
    panels.width = panel_above(area.x + area.width - 1, width, number) + 1 - panels.x;
    panels.height = panel_above(area.y + area.height - 1, height, number) + 1 - panels.y;
    level_plan plan = {coarse, number, motion, no_motion(t, frames, panels)};
    int rows = frames > 1 ? panels.height : 0;
    if (on_all_threads)
      pbh_each(t, "align", rows, align_row, &plan);
    else
      for (int row = 0; row < rows; row++) align_row(t, &plan, row);
    motion = plan.motion;
  }
  return motion;
}
