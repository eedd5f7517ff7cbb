/* Cuts the photo into tiles, and takes each from the aligned frames to the caller. */
#include "host.h"

enum { PREVIEW_ROWS = 64, MAX_STOPS = 10 };

typedef struct {
  const pocketburst_photo *photo;
  int32_t scale, total;
  atomic_int *done;
  developer developer;
} delivery;

static bool check_photo(task *t, const pocketburst_photo *photo) {
  const pocketburst *burst = t->burst;
  if (!REQUIRE(t, photo && photo->take, "the photo or its callback is NULL") ||
      !REQUIRE(t, burst->count, "the burst has no frames"))
    return false;
  int32_t height = burst->frames[0].height, width = burst->frames[0].width;
  rect region = photo->region;
  return REQUIRE(t, photo->reference >= 0 && photo->reference < burst->count,
                 "reference must be from 0 to %d, got %d", burst->count - 1, photo->reference) &&
         REQUIRE(t,
                 lesser(region.x, region.y) >= 0 && lesser(region.width, region.height) > 0 &&
                     region.width <= width - region.x && region.height <= height - region.y,
                 "region %d,%d,%d,%d is not inside the %dx%d frames", region.x, region.y,
                 region.width, region.height, width, height) &&
         REQUIRE(t, burst->frames[0].kind != PICTURE || !photo->exposure,
                 "exposure applies to RAW frames only") &&
         REQUIRE(t, photo->color >= POCKETBURST_SRGB8 && photo->color <= POCKETBURST_LINEAR16,
                 "color must be from 0 to 2, got %d", photo->color) &&
         REQUIRE(t, burst->frames[0].kind != PICTURE || photo->color == POCKETBURST_SRGB8,
                 "color applies to RAW frames only") &&
         REQUIRE(t, photo->color != POCKETBURST_LINEAR16 || !photo->exposure,
                 "exposure applies to sRGB output; linear output keeps the sensor's") &&
         REQUIRE(t, photo->look == POCKETBURST_NATURAL || photo->look == POCKETBURST_NEUTRAL,
                 "look must be 0 or 1, got %d", photo->look) &&
         REQUIRE(t, photo->exposure >= -MAX_STOPS && photo->exposure <= MAX_STOPS,
                 "exposure must be within %d stops, got %g", MAX_STOPS, photo->exposure);
}

/* Hands over what the photo shows of some sensor pixels. `pixels` is (rows, columns, 3), and its
 * coordinates are the sensor's times the scale. */
static void deliver(task *t, const delivery *to, array pixels, rect wanted) {
  if (!pbh_ok(t)) return;
  rect region = to->photo->region;
  int32_t left = greater(wanted.x, region.x), top = greater(wanted.y, region.y), scale = to->scale;
  int32_t width = (lesser(wanted.x + wanted.width, region.x + region.width) - left) * scale;
  int32_t height = (lesser(wanted.y + wanted.height, region.y + region.height) - top) * scale;
  pocketburst_tile shown = {
      .place = {(left - region.x) * scale, (top - region.y) * scale, width, height},
      .pixels = part(part(pixels, 0, top * scale, height), 1, left * scale, width).data,
      .stride_bytes = (size_t)pixels.axis[0].stride * element_bytes(pixels.type),
      .done = ++*to->done,
      .total = to->total,
  };
  if (to->photo->take(to->photo->user, t->thread, &shown))
    pbh_fail(t, POCKETBURST_CALLBACK_FAILED, "a tile was not taken");
}

static void preview_rows(task *t, const void *context, int index) {
  const delivery *to = context;
  rect rows = to->photo->region;
  rows.y += index * PREVIEW_ROWS;
  rows.height = lesser(rows.height - index * PREVIEW_ROWS, PREVIEW_ROWS);
  deliver(t, to, pbh_single_frame(t, &to->developer, rows), rows);
}

static void preview(task *t, const pocketburst_photo *photo) {
  const frame *source = &t->burst->frames[photo->reference];
  stack alone = {1,
                 source->mosaic.axis[1].extent,
                 source->mosaic.axis[0].extent,
                 {source},
                 reshaped(calibration_of(source), SHAPE(1, PB_FRAME_FIELDS))};
  aligned_burst burst = pbh_unmeasured(t, &alone);
  if (source->kind != PICTURE) burst.light.views = pbh_still_views(t, &alone);
  burst.light.exposures = pbh_filled(t, 1, SHAPE(1));
  atomic_int done = 0;
  delivery to = {photo, 1, ceil_div(photo->region.height, PREVIEW_ROWS), &done,
                 pbh_developer(t, &burst, photo)};
  pbh_each(t, "preview", to.total, preview_rows, &to);
}

pocketburst_status pocketburst_preview(pocketburst *burst, const pocketburst_photo *photo) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (check_photo(&t, photo) &&
      REQUIRE(&t, photo->color == POCKETBURST_SRGB8, "a preview is in 8-bit sRGB only"))
    preview(&t, photo);
  return pbh_end(&t);
}

/* The tiles along one side. They cover the cells from `low` to before `high`, which are the
 * region's and the tiles' margin. */
typedef struct {
  int32_t red; /* The place of red among the first two pixels. Cell 0 starts at minus that. */
  int32_t low, high, start, step, count;
} tiling;

static tiling tiles_along(const pocketburst_network *network, float red, int32_t first,
                          int32_t length) {
  int32_t reach = pbh_reach(network), margin = tile_margin(network);
  tiling side = {.red = (int32_t)red, .step = network->tile - 2 * margin};
  side.low = (first + side.red) / 2 - margin;
  side.high = (first + side.red + length - 1) / 2 + 1 + margin;
  /* A window that starts with the network's reach wastes the least. */
  side.start = floor_div(side.low - reach, PB_BLOCK_CELLS) * PB_BLOCK_CELLS + reach;
  side.count = ceil_div(side.high - 2 * margin - side.start, side.step);
  return side;
}

typedef struct {
  int32_t start, length;
} span;

typedef struct {
  span window, cells, shown;
} tile_run;

static span blocks_over(int32_t start, int32_t stop) {
  return (span){floor_div(start, PB_BLOCK_CELLS),
                ceil_div(stop, PB_BLOCK_CELLS) - floor_div(start, PB_BLOCK_CELLS)};
}

static tile_run run_at(const pocketburst_network *network, tiling side, int32_t index,
                       int32_t reach) {
  int32_t start = side.start + index * side.step, stop = start + network->tile;
  int32_t low = greater(start, side.low), high = lesser(stop, side.high);
  if (network->flexible) start = low, stop = high;
  span window = blocks_over(start - reach, stop + reach);
  int32_t origin = window.start * PB_BLOCK_CELLS, margin = tile_margin(network);
  return (tile_run){window,
                    {start - origin, stop - start},
                    blocks_over(low + margin - origin, high - margin - origin)};
}

static rect crossed(span x, span y) { return (rect){x.start, y.start, x.length, y.length}; }

typedef struct {
  const pocketburst_network *network;
  tiling across, down;
  delivery to;
  aligned_burst burst;
  array zones; /* (tiles, frames) that each frame has contributed to. */
} render_plan;

/* The window has `least_reach` cells around the tile, whatever the network needs. */
static tile tile_at(const render_plan *plan, int index, int32_t least_reach) {
  int32_t reach = greater(pbh_reach(plan->network), least_reach);
  tile_run x = run_at(plan->network, plan->across, index % plan->across.count, reach);
  tile_run y = run_at(plan->network, plan->down, index / plan->across.count, reach);
  return (tile){crossed(x.window, y.window), crossed(x.cells, y.cells), crossed(x.shown, y.shown)};
}

static void render_tile(task *t, const void *context, int index) {
  const render_plan *plan = context;
  tile place = tile_at(plan, index, mottle_margin(&plan->burst));
  merged_window merged = pbh_merge(t, &plan->burst, place.window, plan->network);
  RUN(t, count_zones, A(merged.window.samples), A(merged.trust), A(plan->burst.weights),
      place.shown.x, place.shown.y, place.shown.width, place.shown.height,
      A(at(plan->zones, index)));
  detail lacking = pbh_run_network(t, plan->network, &merged, place);
  if (plan->network->correct) lacking = pbh_corrected(t, &merged, lacking, plan->network->scale);
  pbh_stage(t, "develop");
  int32_t scale = plan->to.scale, step = step_of(plan->burst.frames->frames[0]);
  array pixels = pbh_develop(t, &plan->to.developer, &merged, lacking, place, plan->network->scale);
  rect sensor = {step * (2 * (place.window.x * PB_BLOCK_CELLS + place.cells.x) - plan->across.red),
                 step * (2 * (place.window.y * PB_BLOCK_CELLS + place.cells.y) - plan->down.red),
                 step * 2 * place.cells.width, step * 2 * place.cells.height};
  pixels = moved(moved(pixels, 0, sensor.y * scale), 1, sensor.x * scale);
  deliver(t, &plan->to, pixels, grown(sensor, -2 * step * tile_margin(plan->network)));
}

/* A copy of another frame has no share. */
static void write_shares(task *t, const render_plan *plan, float *shares) {
  const stack *frames = plan->burst.frames;
  double used[POCKETBURST_MAX_FRAMES] = {};
  for (int n = 0; n < plan->to.total * frames->count; n++)
    used[n % frames->count] += ((const float *)plan->zones.data)[n];
  for (int n = 0; n < t->burst->count; n++) shares[n] = 0;
  for (int n = 0; n < frames->count; n++)
    shares[frames->frames[n] - t->burst->frames] =
        used[n] < used[0] ? (float)(used[n] / used[0]) : 1;
}

static void render(task *t, pocketburst_network *network, const pocketburst_photo *photo) {
  pbh_free_frame(&t->burst->frames[t->burst->count]);
  pbh_stage(t, "prepare");
  stack frames = pbh_merging_order(t, photo->reference);
  if (!pbh_ok(t)) return;
  const float *sensor = frames.frames[0]->calibration;
  int32_t step = step_of(frames.frames[0]);
  if (!REQUIRE(t, network->scale >= step, "Quad Bayer frames need a network of scale 2 or 4"))
    return;
  if (network->scale == 1 || frames.frames[0]->kind == PICTURE) network->correct = false;
  rect region = under_guide(frames.frames[0], photo->region);
  atomic_int done = 0;
  render_plan plan = {
      .network = network,
      .across = tiles_along(network, sensor[PB_FRAME_RED_X], region.x, region.width),
      .down = tiles_along(network, sensor[PB_FRAME_RED_Y], region.y, region.height),
  };
  plan.to =
      (delivery){photo, network->scale / step, plan.across.count * plan.down.count, &done, {}};
  rect area = tile_at(&plan, 0, PB_MOTTLE_REACH).window;
  rect last = tile_at(&plan, plan.to.total - 1, PB_MOTTLE_REACH).window;
  area.width = last.x + last.width - area.x;
  area.height = last.y + last.height - area.y;

  filled_pixels filled = pbh_fill_bad_pixels(t, &frames);
  plan.burst = pbh_prepare(t, &frames, area);
  plan.to.developer = pbh_developer(t, &plan.burst, photo);
  plan.zones = pbh_empty(t, F32, SHAPE(plan.to.total, frames.count));
  pbh_each(t, "gather", plan.to.total, render_tile, &plan);
  pbh_restore_bad_pixels(&frames, filled);
  if (photo->shares && pbh_ok(t)) write_shares(t, &plan, photo->shares);
}

pocketburst_status pocketburst_render(pocketburst *burst, const pocketburst_network *network,
                                      const pocketburst_photo *photo) {
  if (!burst) return POCKETBURST_INVALID;
  task t = pbh_begin(burst);
  if (pbh_check_network(&t, network) && check_photo(&t, photo)) {
    pocketburst_network own = *network;
    render(&t, &own, photo);
  }
  return pbh_end(&t);
}
