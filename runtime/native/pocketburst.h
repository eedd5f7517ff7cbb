/* pocketburst: merges a burst of RAW or YUV frames into one sharp photo.
 *
 * Create a burst, add frames as they arrive, find the sharpest, render, and destroy it.
 * examples/merge.c is a whole program.
 *
 * The library does all of the work but the network, which the caller runs in a callback with any
 * runtime. It has no global state, starts no threads, opens no files and never aborts.
 *
 * Separate bursts may be used at once. Calls on one burst must not overlap, except for
 * pocketburst_cancel, and callbacks may make no other call on it.
 *
 * A cell is one 2x2 repeat of the colour filter array. Light is (count - black) / (white - black).
 */
#ifndef POCKETBURST_H
#define POCKETBURST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef POCKETBURST_API
#define POCKETBURST_API
#endif

#define POCKETBURST_MAX_FRAMES 32
#define POCKETBURST_MAX_THREADS 64
#define POCKETBURST_MIN_SIDE 16 /* Of a frame, in pixels; twice that for Quad Bayer. */
#define POCKETBURST_MAX_SIDE 32768

typedef struct pocketburst pocketburst; /* One burst. */

/* After any failure the burst is as it was, and pocketburst_message names the cause. */
typedef enum {
  POCKETBURST_OK = 0,
  POCKETBURST_INVALID = 1, /* An argument cannot be used. */
  POCKETBURST_NO_MEMORY = 2,
  POCKETBURST_CANCELLED = 3,
  POCKETBURST_CALLBACK_FAILED = 4,
  POCKETBURST_KERNEL_FAILED = 5
} pocketburst_status;

/* Threads ------------------------------------------------------------------------------------ */

typedef void pocketburst_work(void *job, int thread);

/* The caller's threads. Every callback is told on which it runs, so that it can keep buffers for
 * each. The photo does not depend on their count. */
typedef struct {
  void *user;
  int count;
  /* Calls work(job, thread) for each thread from 0 to count - 1, side by side, and returns once
   * all have returned. It may leave out threads that cannot be started. NULL if count is 1. */
  void (*spread)(void *user, int count, pocketburst_work *work, void *job);
  /* For profiling, or NULL. The thread has begun the stage of this name, or rests if it is NULL. */
  void (*stage)(void *user, int thread, const char *name);
} pocketburst_threads;

/* Frames ------------------------------------------------------------------------------------- */

/* Colours of the top-left cell, in the order of Camera2's SENSOR_INFO_COLOR_FILTER_ARRANGEMENT. */
typedef enum {
  POCKETBURST_RGGB = 0,
  POCKETBURST_GRBG = 1,
  POCKETBURST_GBRG = 2,
  POCKETBURST_BGGR = 3
} pocketburst_pattern;

typedef enum {
  POCKETBURST_RAW16 = 0, /* Counts of any depth, in 16 bits in the processor's byte order. */
  POCKETBURST_RAW10 = 1, /* MIPI's packing, in which five bytes hold four pixels. */
  /* A picture in 8 bits, such as NV12, NV21 or I420. It needs no calibration, and its photo keeps
     its tones, whatever the look. */
  POCKETBURST_YUV420 = 2
} pocketburst_format;

/* The planes of YUV 4:2:0 that have half its size, rounded up. */
typedef struct {
  const uint8_t *blue, *red;
  size_t stride_bytes;
  int32_t step_bytes; /* From one sample to the next: 2 if the planes are interleaved, else 1. */
  int32_t is_bt709;   /* Or else BT.601. */
  int32_t is_limited; /* Whether it has video's range, from 16 to 235. */
} pocketburst_chroma;

typedef struct {
  pocketburst_format format;
  const void *data;    /* The top row of the sensor's active area, or of the picture's luma. */
  size_t stride_bytes; /* From one row to the next. */
  int32_t left;        /* Pixels in each RAW row before the active area. */
  pocketburst_chroma chroma;
  /* In place of `data`, for RAW16 that has to be read or decoded. It writes all rows with no
   * padding, on the calling thread, and returns 0, or anything else to refuse the frame. */
  int (*fill)(void *user, uint16_t *counts);
  void *user;

  int32_t width, height;
  pocketburst_pattern pattern;
  int32_t is_quad; /* Whether each site of the pattern is 2x2 pixels, as in Quad Bayer. */
  float black[4];  /* The counts at no light in the top-left cell, row by row. */
  float white;     /* The count at which the sensor clips. */
  float exposure;  /* Light gathered, such as seconds * ISO / f-number^2, or 0 if unknown. */
  /* The variance of R, G and B is shot * light + read. Leave all six 0 to have them estimated. */
  float shot[3], read[3];
  /* Lens-shading gains as (rows, columns, RGB), from corner to corner, or NULL. */
  const float *shading;
  int32_t shading_columns, shading_rows;
  float neutral[3];        /* Camera RGB of a grey object. */
  float camera_to_srgb[9]; /* White-balanced camera RGB to linear sRGB, row by row. */
  float baseline_exposure; /* Stops of gain on display. */
  /* Stops from the camera's metering, by the photographer's choice. The frames nearest to 0 may
   * lead, and if all are negative the natural look is that much darker. Leave it 0 if the app
   * underexposes to save highlights. */
  float exposure_bias;
  int32_t is_manual; /* Whether the photographer set the exposure, which the look then keeps. */
} pocketburst_frame;

/* The network -------------------------------------------------------------------------------- */

typedef enum {
  POCKETBURST_FLOAT32 = 0,
  POCKETBURST_UINT8 = 1,
  POCKETBURST_INT8 = 2
} pocketburst_type;

/* How a graph stores a tensor. For 8-bit types, real = scale * (code - zero_point). */
typedef struct {
  pocketburst_type type;
  float scale;
  int32_t zero_point;
} pocketburst_port;

/* Contiguous values in the library's memory, valid until the callback returns. */
typedef struct {
  const char *name; /* As in the manifest. */
  void *data;
  size_t bytes;
  pocketburst_type type;
  int32_t rank;
  int64_t shape[4];
} pocketburst_tensor;

/* One graph of a bundle: network_xS if steps is 0, and otherwise refine_xS. */
typedef struct {
  /* From the bundle's manifest. */
  int32_t version;
  /* Output pixels for each sensor pixel: 1, 2 or 4. A Quad Bayer frame is merged in squares of 2x2
   * pixels, so its photo has half this scale, which must be 2 or 4. */
  int32_t scale;
  int32_t tile, halo; /* Cells across the graph's output, and cells that it reads around them. */
  int32_t flexible;   /* Whether the graph also takes smaller tiles. */
  int32_t grid, coarse_blurs;
  const float *rejection;
  size_t rejection_length;
  pocketburst_port features, detail;
  pocketburst_port noisy, change, state; /* Only refine_xS has these. */

  /* As for `pocketburst enhance`, where seed is 0 and strength is 1 by default. */
  int32_t steps;
  uint32_t seed;
  float strength;
  /* Whether to move the picture toward the RAW samples, which by default it does if the bundle has
   * a refiner. Pictures, and a network of scale 1, are never corrected. */
  int32_t correct;

  /* Runs the graph and fills the outputs. Both lists are in the graph's calling order. Several
   * threads call it at once. It returns 0, or anything else to end the render. */
  void *user;
  int (*run)(void *user, int thread, const pocketburst_tensor *inputs, int input_count,
             const pocketburst_tensor *outputs, int output_count);
} pocketburst_network;

/* The photo ---------------------------------------------------------------------------------- */

typedef struct {
  int32_t x, y, width, height;
} pocketburst_rect;

/* A part of the photo, valid until the callback returns. */
typedef struct {
  pocketburst_rect place; /* In the photo's pixels. */
  const uint8_t *pixels;  /* R, G, B in the photo's color. Cast it to uint16_t for 16-bit codes. */
  size_t stride_bytes;
  int32_t done, total; /* Tiles so far, this one included, and in all. */
} pocketburst_tile;

typedef enum {
  POCKETBURST_NATURAL = 0, /* With automatic exposure and local tone mapping. */
  POCKETBURST_NEUTRAL = 1  /* Plain sRGB. */
} pocketburst_look;

/* A preview, and the photo of YUV frames, can only be the first. */
typedef enum {
  POCKETBURST_SRGB8 = 0,
  POCKETBURST_SRGB16 = 1,
  /* Camera RGB in 16 bits, with black at 0 and the reference's white at 65535. Its shading is
     corrected, and it has no white balance, look or exposure. */
  POCKETBURST_LINEAR16 = 2
} pocketburst_color;

/* The photo is never whole in the library's memory, and is not turned upright. */
typedef struct {
  int32_t reference;       /* The frame whose view it shows. */
  pocketburst_rect region; /* The sensor pixels that it shows. */
  pocketburst_color color;
  pocketburst_look look;
  float exposure; /* Stops by which to brighten it. */
  /* NULL, or room for each frame's share of the photo's area, from 0 to 1, which a render fills. */
  float *shares;

  /* Takes each pixel once. Tiles are begun row by row, from the top, but several threads call this
   * at once, in any order. It returns 0, or anything else to end the render. */
  void *user;
  int (*take)(void *user, int thread, const pocketburst_tile *tile);
} pocketburst_photo;

/* Calls -------------------------------------------------------------------------------------- */

/* Makes an empty burst. With NULL for `threads`, all work is done on the calling thread. On failure
 * *burst is NULL, and there is no message: the threads are invalid, or memory is short. */
POCKETBURST_API pocketburst_status pocketburst_create(const pocketburst_threads *threads,
                                                      pocketburst **burst);

/* Makes the burst a ring of the latest so many frames, for zero shutter lag: from now on, adding to
 * a full burst drops its oldest frame. Frames are numbered from the oldest that is kept. */
POCKETBURST_API pocketburst_status pocketburst_keep(pocketburst *burst, int32_t frames);

/* Copies a frame, so the caller may free it at once, and measures its sharpness and brightness.
 * All must be alike in size and kind. */
POCKETBURST_API pocketburst_status pocketburst_add_frame(pocketburst *burst,
                                                         const pocketburst_frame *frame);

/* The frames that the burst holds. */
POCKETBURST_API int32_t pocketburst_count(const pocketburst *burst);

/* Finds the best reference: the sharpest of the metered frames that show what most frames show. */
POCKETBURST_API pocketburst_status pocketburst_sharpest(pocketburst *burst, int32_t *index);

/* Quickly shows the reference alone, at scale 1, with the look that it would give a merged photo.
 */
POCKETBURST_API pocketburst_status pocketburst_preview(pocketburst *burst,
                                                       const pocketburst_photo *photo);

/* Aligns and merges the frames. It may be called again, as for another region or scale. */
POCKETBURST_API pocketburst_status pocketburst_render(pocketburst *burst,
                                                      const pocketburst_network *network,
                                                      const pocketburst_photo *photo);

/* The most bytes that a burst allocates at once, with so many frames like this one, for any region,
 * scene and color. The runtime's memory is not counted. Only sizes and kinds are read, so it can
 * be asked before the camera starts. It is 0 if an argument is NULL or out of range. */
POCKETBURST_API size_t pocketburst_memory(const pocketburst_frame *like, int32_t frames,
                                          int32_t threads, const pocketburst_network *network);

/* From any thread: ends the call that is under way, or else the next, as POCKETBURST_CANCELLED. */
POCKETBURST_API void pocketburst_cancel(pocketburst *burst);

/* One line on why the last call failed, or "" if it did not. Valid until the next call. */
POCKETBURST_API const char *pocketburst_message(const pocketburst *burst);

/* Frees the burst, which may be NULL. */
POCKETBURST_API void pocketburst_destroy(pocketburst *burst);

#ifdef __cplusplus
}
#endif
#endif
