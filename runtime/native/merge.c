/* A window of aligned samples to the network's features. */
#include "host.h"

merged_window pbh_merge(task *t, const aligned_burst *burst, rect area,
                        const pocketburst_network *network) {
  int32_t count = burst->frames->count, side = PB_BLOCK_PIXELS;
  window cut = pbh_gather(t, burst, area);
  pbh_stage(t, "merge");
  array trust = pbh_filled(t, 1, SHAPE(count, area.height, area.width, PB_ZONES * PB_ZONES));
  array maps = pbh_empty(t, F32, SHAPE(PB_MAP_FIELDS, area.height * side, area.width * side));
  if (count > 1)
    RUN(t, reject, A(cut.samples), A(cut.placement), A(burst->weights), A(burst->noise),
        A(wrapped(network->rejection, F32, SHAPE(PB_RULE_SIZE))), A(others(trust)));
  RUN(t, average, A(cut.samples), A(trust), A(burst->weights), A(burst->noise),
      network->coarse_blurs, A(maps));
  return (merged_window){burst, cut, trust, maps};
}

array pbh_features(task *t, const merged_window *merged, rect cells, int32_t grid,
                   pocketburst_port port) {
  shape size =
      SHAPE(cells.height, cells.width, ceil_div(grid * grid, PB_GROUP_POINTS), PB_GROUP_FEATURES);
  array features = placed(pbh_empty(t, element_of(port), size), cells);
  RUN_FOR(t, features, splat_u8, splat_f32, A(merged->window.samples), A(merged->window.placement),
          A(merged->trust), A(merged->maps), A(merged->burst->weights), A(merged->burst->noise),
          grid, PORT(port), A(features));
  return features;
}
