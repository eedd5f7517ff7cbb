/* Arrays as the kernels take them. Axes are in NumPy's order, slowest first, so that this host
 * reads like Python's. An array is a view that owns nothing, and is passed by value. */
#ifndef POCKETBURST_ARRAY_H
#define POCKETBURST_ARRAY_H

#include "kernels.h"

enum { MAX_RANK = 5 };
typedef enum { U8, U16, I32, F32 } element;

typedef struct {
  int rank;
  int32_t extent[MAX_RANK];
} shape;

#define SHAPE(...) ((shape){sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t), {__VA_ARGS__}})

typedef struct {
  uint8_t *data; /* Of the first element. NULL after a failure, when no kernel is run any more. */
  element type;
  int rank;
  halide_dimension_t axis[MAX_RANK]; /* Each one's first coordinate, extent and stride. */
} array;

static inline size_t element_bytes(element type) { return type == U8 ? 1 : type == U16 ? 2 : 4; }

static inline size_t shape_bytes(element type, shape sizes) {
  size_t bytes = element_bytes(type);
  for (int n = 0; n < sizes.rank; n++) bytes *= (size_t)sizes.extent[n];
  return bytes;
}

/* Contiguous memory, with coordinates that start at 0. */
static inline array wrapped(const void *data, element type, shape sizes) {
  array view = {.data = (uint8_t *)data, .type = type, .rank = sizes.rank};
  uint32_t stride = 1;
  for (int n = sizes.rank - 1; n >= 0; stride *= (uint32_t)sizes.extent[n--])
    view.axis[n] = (halide_dimension_t){0, sizes.extent[n], (int32_t)stride, 0};
  return view;
}

/* A contiguous array's elements in another shape. */
static inline array reshaped(array view, shape sizes) {
  return wrapped(view.data, view.type, sizes);
}

/* The same elements, with one axis starting at another coordinate. */
static inline array moved(array view, int axis, int32_t first) {
  view.axis[axis].min = first;
  return view;
}

/* The same, for the last two axes. */
static inline array with_corner(array view, int32_t top, int32_t left) {
  return moved(moved(view, view.rank - 2, top), view.rank - 1, left);
}

/* Some coordinates along one axis, which they keep. */
static inline array part(array view, int axis, int32_t first, int32_t count) {
  halide_dimension_t *along = &view.axis[axis];
  int64_t skipped = (int64_t)(first - along->min) * along->stride;
  if (view.data) view.data += skipped * (int64_t)element_bytes(view.type);
  along->min = first;
  along->extent = count;
  return view;
}

/* The same, for the last two axes. */
static inline array inset(array view, int32_t margin) {
  for (int n = view.rank - 2; n < view.rank; n++)
    view = part(view, n, view.axis[n].min + margin, view.axis[n].extent - 2 * margin);
  return view;
}

/* All frames but the reference, along the first axis. */
static inline array others(array view) { return part(view, 0, 1, view.axis[0].extent - 1); }

/* One coordinate along an axis, without that axis. */
static inline array slice(array view, int axis, int32_t index) {
  view = part(view, axis, index, 1);
  view.rank--;
  for (int n = axis; n < view.rank; n++) view.axis[n] = view.axis[n + 1];
  return view;
}

static inline array at(array view, int32_t index) { return slice(view, 0, index); }

typedef struct {
  halide_buffer_t buffer;
  halide_dimension_t dimensions[MAX_RANK];
} argument;

static inline halide_buffer_t *described(argument *room, array view) {
  for (int n = 0; n < view.rank; n++) room->dimensions[n] = view.axis[view.rank - 1 - n];
  room->buffer.host = view.data;
  room->buffer.type.code = view.type == F32   ? halide_type_float
                           : view.type == I32 ? halide_type_int
                                              : halide_type_uint;
  room->buffer.type.bits = (uint8_t)(8 * element_bytes(view.type));
  room->buffer.type.lanes = 1;
  room->buffer.dimensions = view.rank;
  room->buffer.dim = room->dimensions;
  return &room->buffer;
}

/* An array as a kernel's argument. */
#define A(view) described(&(argument){}, view)

#endif
