/* A window of aligned samples to the network's features. */
#include <string.h>

#include "host.h"

/* (frames, ...) floats, repeated for each part. */
static array for_each_part(task *t, array values, int32_t parts) {
  if (parts == 1) return values;
  shape sizes = {values.rank, {}};
  for (int n = 0; n < values.rank; n++) sizes.extent[n] = values.axis[n].extent;
  size_t bytes = shape_bytes(F32, sizes);
  sizes.extent[0] *= parts;
  array all = pbh_empty(t, F32, sizes);
  for (int32_t n = 0; n < parts && pbh_ok(t); n++)
    memcpy(all.data + (size_t)n * bytes, values.data, bytes);
  return all;
}

/* A frame's first part is judged for all of its parts. */
merged_window pbh_merge(task *t, const aligned_burst *burst, rect area,
                        const pocketburst_network *network) {
  int32_t count = burst->frames->count, parts = parts_of(burst->frames->frames[0]),
          side = PB_BLOCK_PIXELS;
  window cut = pbh_gather(t, burst, area, parts);
  pbh_stage(t, "merge");
  array trust = pbh_filled(t, 1, SHAPE(count, area.height, area.width, PB_ZONES * PB_ZONES));
  array maps = pbh_empty(t, F32, SHAPE(PB_MAP_FIELDS, area.height * side, area.width * side));
  if (count > 1)
    RUN(t, reject, A(cut.samples), A(cut.placement), A(burst->weights), A(burst->tolerance),
        A(wrapped(network->rejection, F32, SHAPE(PB_RULE_SIZE))), A(others(trust)));
  trust = for_each_part(t, trust, parts);
  array weights = for_each_part(t, burst->weights, parts);
  RUN(t, average, A(cut.samples), A(trust), A(weights), A(burst->noise), network->coarse_blurs,
      A(maps));
  return (merged_window){burst, cut, trust, weights, maps};
}

array pbh_features(task *t, const merged_window *merged, rect cells, int32_t grid,
                   pocketburst_port port) {
  shape size =
      SHAPE(cells.height, cells.width, ceil_div(grid * grid, PB_GROUP_POINTS), PB_GROUP_FEATURES);
  array features = placed(pbh_empty(t, element_of(port), size), cells);
  RUN_FOR(t, features, splat_u8, splat_f32, A(merged->window.samples), A(merged->window.placement),
          A(merged->trust), A(merged->maps), A(merged->weights), A(merged->burst->noise), grid,
          PORT(port), A(features));
  return features;
}
