/* Camera RGB to output codes, from the network's detail or from one frame. */
#include "host.h"

/* The arguments that each kernel with colour takes. */
#define COLOUR(with)                                                                             \
  A(calibration_of(with->burst->frames->frames[0])), A(with->burst->frames->frames[0]->shading), \
      A(with->burst->levels), A(with->grid)

developer pbh_developer(task *t, const aligned_burst *burst, const pocketburst_photo *photo) {
  const frame *reference = burst->frames->frames[0];
  bool is_linear = photo->color == POCKETBURST_LINEAR16;
  bool is_natural = photo->look == POCKETBURST_NATURAL && reference->kind != PICTURE && !is_linear;
  array grid = pbh_filled(t, 0, SHAPE(PB_LOOK_POINTS, PB_LOOK_POINTS, PB_LOOK_FIELDS));
  if (is_natural)
    RUN(t, plan_look, A(burst->light.views), A(burst->frames->calibrations), A(reference->shading),
        A(burst->light.exposures), A(burst->highlights), A(burst->levels), A(grid));
  int32_t mode = is_linear ? PB_COLOR_LINEAR : is_natural ? PB_COLOR_NATURAL : PB_COLOR_NEUTRAL;
  element codes = photo->color == POCKETBURST_SRGB8 ? U8 : U16;
  return (developer){burst, grid, photo->exposure, mode, codes};
}

/* What removes colour mottle from a tile. */
static array tints_of(task *t, const aligned_burst *burst, array maps, tile place) {
  rect cells = place.cells;
  array tints = placed(pbh_filled(t, 0, SHAPE(cells.height, cells.width, PB_TINT_FIELDS)), cells);
  if (mottle_margin(burst))
    RUN(t, remove_mottle, A(maps), A(calibration_of(burst->frames->frames[0])), A(burst->noise),
        A(burst->levels), place.window.x * PB_BLOCK_CELLS, place.window.y * PB_BLOCK_CELLS,
        A(tints));
  return tints;
}

static array doubled(task *t, array rgb) {
  array large = pbh_empty(t, U8, SHAPE(2 * rgb.axis[0].extent, 2 * rgb.axis[1].extent, 3));
  RUN(t, enlarge_u8, A(placed(rgb, (rect){})), A(large));
  return large;
}

/* The merge of pictures is blended with their enlargement where they are few or did not move. */
static array blended(task *t, const merged_window *merged, array rgb, tile place, int32_t scale) {
  const stack *frames = merged->burst->frames;
  if (!merged->burst->may_blend) return rgb;
  array placement = merged->window.placement;
  int32_t rows = placement.axis[2].extent, columns = placement.axis[3].extent;
  array shares = with_corner(pbh_empty(t, F32, SHAPE(rows, columns)), -1, -1);
  array pooled = with_corner(pbh_empty(t, F32, SHAPE(frames->count, rows, columns)), -1, -1);
  array needs = pbh_empty(t, I32, SHAPE(frames->count));
  RUN(t, plan_blend, A(placement), A(merged->burst->weights), A(merged->burst->noise), A(shares),
      A(pooled), A(needs));
  const int32_t *is_needed = (const int32_t *)needs.data;
  if (!pbh_ok(t) || !is_needed[0]) return rgb;
  rect cells = place.cells, area = {2 * cells.x, 2 * cells.y, 2 * cells.width, 2 * cells.height};
  rect read = grown(area, PB_CUBIC_REACH);
  array sums = pbh_filled(t, 0, SHAPE(PB_POOL_FIELDS, read.height, read.width));
  sums = with_corner(sums, read.y, read.x);
  for (int n = 0; n < frames->count; n++)
    if (is_needed[n])
      RUN(t, pool_u8, A(rgb_of(frames->frames[n])), A(placement), A(pooled), A(merged->trust), n,
          place.window.x * PB_BLOCK_PIXELS, place.window.y * PB_BLOCK_PIXELS, A(sums));
  array blend = pbh_empty(t, U8, SHAPE(rgb.axis[0].extent, rgb.axis[1].extent, 3));
  RUN(t, blend_u8, A(rgb), A(sums), A(shares), (float)area.x, (float)area.y, scale,
      peak_of(frames->frames[0]), A(blend));
  return blend;
}

array pbh_develop(task *t, const developer *with, const merged_window *merged, detail lacking,
                  tile place, int32_t scale) {
  int32_t zoom = 2 * scale, height = place.cells.height, width = place.cells.width;
  array tints = tints_of(t, with->burst, merged->maps, place);
  array pixels = pbh_empty(t, with->codes, SHAPE(height, zoom, width, 3 * zoom));
#define ARGUMENTS                                                                         \
  A(lacking.base), PORT(lacking.base_port), A(lacking.change), PORT(lacking.change_port), \
      lacking.strength, A(merged->maps), A(tints), A(with->burst->noise), COLOUR(with),   \
      place.window.x * PB_BLOCK_CELLS, place.window.y * PB_BLOCK_CELLS, with->exposure,   \
      with->mode, A(moved(moved(pixels, 0, place.cells.y), 2, place.cells.x))
  if (with->codes == U8)
    RUN_FOR(t, lacking.base, develop_u8_u8, develop_f32_u8, ARGUMENTS);
  else
    RUN_FOR(t, lacking.base, develop_u8_u16, develop_f32_u16, ARGUMENTS);
#undef ARGUMENTS
  pixels = reshaped(pixels, SHAPE(height * zoom, width * zoom, 3));
  return blended(t, merged, pixels, place, scale);
}

static array demosaiced(task *t, const developer *with, rect area) {
  array pixels = placed(pbh_empty(t, U8, SHAPE(area.height, area.width, 3)), area);
  RUN(t, demosaic, A(with->burst->frames->frames[0]->mosaic), COLOUR(with), with->exposure,
      with->mode, A(pixels));
  return pixels;
}

array pbh_single_frame(task *t, const developer *with, rect area) {
  const frame *source = with->burst->frames->frames[0];
  if (source->kind == PICTURE) return rgb_of(source);
  if (source->kind == BAYER) return demosaiced(t, with, area);
  rect small = grown(under_guide(source, area), PB_CUBIC_REACH);
  rect large = {2 * small.x, 2 * small.y, 2 * small.width, 2 * small.height};
  return placed(doubled(t, demosaiced(t, with, small)), large);
}
