/* Drives the C host for the sanitizers, with a network that only touches its tensors. It is linked
 * with --wrap=malloc, so that each of the host's allocations can be made to fail in turn. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pocketburst.h"

#define CHECK(holds) ((holds) ? 0 : (printf("line %d: %s\n", __LINE__, #holds), exit(1), 0))
enum { THREADS = 3, FRAMES = 3, MAX_RULE = 10000 };

static float rule[MAX_RULE];
static size_t rule_length;
static atomic_int allocations_left = -1;
static atomic_long pixels, checksum;
static pocketburst_color color;

void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) {
  return allocations_left-- == 0 ? nullptr : __real_malloc(bytes);
}

typedef struct {
  pocketburst_work *work;
  void *job;
  int thread;
} share;

static void *start(void *own) {
  share *mine = own;
  mine->work(mine->job, mine->thread);
  return nullptr;
}

static void spread(void *user, int count, pocketburst_work *work, void *job) {
  pthread_t threads[THREADS];
  share shares[THREADS];
  for (int n = 0; n < count; n++) {
    shares[n] = (share){work, job, n};
    CHECK(!pthread_create(&threads[n], nullptr, start, &shares[n]));
  }
  for (int n = 0; n < count; n++) pthread_join(threads[n], nullptr);
}

static int run(void *user, int thread, const pocketburst_tensor *inputs, int input_count,
               const pocketburst_tensor *outputs, int output_count) {
  for (int n = 0; n < input_count; n++) {
    const volatile uint8_t *bytes = inputs[n].data;
    (void)bytes[inputs[n].bytes - 1];
  }
  for (int n = 0; n < output_count; n++) memset(outputs[n].data, 0, outputs[n].bytes);
  return 0;
}

/* `user` is a burst to cancel, or NULL. */
static int take(void *user, int thread, const pocketburst_tile *tile) {
  long sum = 0, row = (color == POCKETBURST_SRGB8 ? 3 : 6) * tile->place.width;
  for (int y = 0; y < tile->place.height; y++)
    for (int x = 0; x < row; x++) sum += tile->pixels[y * tile->stride_bytes + x];
  checksum += sum;
  pixels += tile->place.width * tile->place.height;
  pocketburst_cancel(user);
  return 0;
}

static enum { BAYER, PACKED, QUAD, YUV } kind;

/* Reads a frame's buffer as the present kind, so that its last row ends with the buffer. */
static void as_kind(pocketburst_frame *frame) {
  size_t bytes = frame->stride_bytes * frame->height, half = (frame->width + 1) / 2 * 2;
  const uint8_t *end = (const uint8_t *)frame->data + bytes,
                *chroma = end - half * ((frame->height + 1) / 2);
  frame->is_quad = kind == QUAD;
  frame->format = kind == PACKED ? POCKETBURST_RAW10 : kind == YUV ? POCKETBURST_YUV420 : 0;
  frame->chroma = (pocketburst_chroma){chroma, chroma + 1, half, 2};
  if (kind == PACKED) frame->stride_bytes = (frame->width + 3) / 4 * 5;
  frame->data = end - frame->stride_bytes * frame->height;
}

/* A moving pattern with noise and a hot pixel, and no noise profile. */
static pocketburst_status add(pocketburst *burst, int width, int height, int index) {
  uint16_t *counts = calloc((size_t)width * height, sizeof *counts);
  for (int n = 0; n < width * height; n++)
    counts[n] = 500 + 40 * ((n % width + 3 * index) / 8 % 5 + n / width / 8 % 3) + rand() % 16;
  counts[7 * width + 7] = 4095;
  float shading[] = {1, 1, 1, 2, 2, 2};
  pocketburst_frame frame = {
      .data = counts,
      .stride_bytes = width * sizeof *counts,
      .width = width,
      .height = height,
      .pattern = (width + 2 * height) % 4,
      .white = 4095,
      .shading = shading,
      .shading_columns = 2,
      .shading_rows = 1,
      .neutral = {0.5f, 1, 0.6f},
      .camera_to_srgb = {1, 0, 0, 0, 1, 0, 0, 0, 1},
  };
  as_kind(&frame);
  pocketburst_status status = pocketburst_add_frame(burst, &frame);
  free(counts);
  return status;
}

static pocketburst *burst_of(int width, int height, int frames) {
  pocketburst *burst;
  CHECK(!pocketburst_create(&(pocketburst_threads){nullptr, THREADS, spread, nullptr}, &burst));
  CHECK(!pocketburst_keep(burst, frames));
  for (int n = 0; n <= frames; n++) CHECK(!add(burst, width, height, n));
  return burst;
}

static pocketburst_network network_of(int version, int scale, int steps, pocketburst_type type) {
  pocketburst_port port = {type, 0.05f, 0};
  return (pocketburst_network){.version = version,
                               .scale = scale,
                               .tile = 32,
                               .halo = 4,
                               .flexible = version == 3 && steps,
                               .grid = 3 + steps / 2,
                               .coarse_blurs = 3,
                               .rejection = rule,
                               .rejection_length = rule_length,
                               .features = port,
                               .detail = port,
                               .noisy = port,
                               .change = port,
                               .state = port,
                               .steps = steps,
                               .strength = 1,
                               .correct = 1,
                               .run = run};
}

static pocketburst_status render(pocketburst *burst, pocketburst_network network,
                                 pocketburst_rect region, void *to_cancel) {
  float shares[FRAMES];
  pixels = checksum = 0;
  pocketburst_status status = pocketburst_render(
      burst, &network,
      &(pocketburst_photo){
          .region = region, .color = color, .shares = shares, .user = to_cancel, .take = take});
  int scale = network.scale / (kind == QUAD ? 2 : 1);
  CHECK(status || pixels == region.width * region.height * scale * scale);
  CHECK(!status == !*pocketburst_message(burst));
  return status;
}

static void odd_sizes() {
  int sizes[][2] = {{16, 16}, {17, 531}, {275, 19}, {71, 53}};
  for (int n = 0; n < 12; n++) {
    int width = sizes[n % 4][0], height = sizes[n % 4][1], cut = n % 5;
    pocketburst *burst = burst_of(width, height, 1 + n / 2 % FRAMES);
    pocketburst_rect region = {cut, 2 * cut, width - 3 * cut, height - 2 * cut};
    int32_t reference;
    CHECK(!pocketburst_sharpest(burst, &reference));
    CHECK(!pocketburst_preview(burst, &(pocketburst_photo){reference, region, .take = take}));
    int steps = (int[]){0, 1, 2, 4}[n / 3];
    color = n % 5 % 3;
    CHECK(!render(burst, network_of(n % 3 ? 3 : 2, 1 << n / 4, steps, n / 2 % 3), region, nullptr));
    color = POCKETBURST_SRGB8;
    pocketburst_destroy(burst);
  }
}

/* After each failure, the burst must still give the same photo. */
static void failures(int version) {
  pocketburst *burst = burst_of(271, 35, FRAMES - 1);
  CHECK(!pocketburst_keep(burst, FRAMES));
  for (int n = 0; allocations_left = n, add(burst, 271, 35, FRAMES); n++)
    CHECK(strstr(pocketburst_message(burst), "not enough memory"));
  allocations_left = -1;
  pocketburst_network network = network_of(version, kind == QUAD ? 2 : 1, 2, POCKETBURST_UINT8);
  pocketburst_rect region = {0, 0, 90, 20};
  CHECK(!pocketburst_preview(burst, &(pocketburst_photo){.region = region, .take = take}));
  CHECK(!render(burst, network, region, nullptr));
  long first = checksum;
  CHECK(render(burst, network, (pocketburst_rect){0, 0, 271, 35}, burst) == POCKETBURST_CANCELLED);
  int failed = 0;
  for (pocketburst_status status;
       allocations_left = failed, status = render(burst, network, region, nullptr); failed++)
    CHECK(status == POCKETBURST_NO_MEMORY);
  allocations_left = -1;
  CHECK(failed > 30 && checksum == first);
  pocketburst_destroy(burst);
}

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer also sees what the kernels allocate. */
size_t __sanitizer_get_allocated_size(const volatile void *);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));
static atomic_long held, peak;

static void taken(const volatile void *block, size_t bytes) {
  if ((held += bytes) > peak) peak = held;
}
static void freed(const volatile void *block) { held -= __sanitizer_get_allocated_size(block); }
static int drop(void *user, int thread, const pocketburst_tile *tile) { return 0; }

/* Dark noise is the costliest scene, since the removal of its mottle widens every window. */
static void memory(pocketburst_frame frame, int frames, pocketburst_network network, int tile) {
  size_t bytes = (size_t)2 * frame.width * frame.height;
  uint16_t *noise = malloc(bytes + 2 * frames);
  for (size_t n = 0; n < bytes / 2 + frames; n++) noise[n] = rand() % 64;
  network.tile = tile;
  frame.stride_bytes = 2 * frame.width;
  frame.white = 1023;
  for (int n = 0; n < 4; n++) frame.black[n] = 30;
  for (int n = 0; n < 3; n++) frame.neutral[n] = frame.camera_to_srgb[4 * n] = 1;
  held = peak = 0;
  pocketburst *burst;
  CHECK(!pocketburst_create(nullptr, &burst) && !pocketburst_keep(burst, frames));
  for (int n = 0; n <= frames; n++) {
    frame.data = noise + n;
    as_kind(&frame);
    CHECK(!pocketburst_add_frame(burst, &frame));
  }
  pocketburst_photo photo = {.region = {0, 0, frame.width, 3 * tile}, .take = drop};
  CHECK(!pocketburst_preview(burst, &photo));
  if (kind != YUV) photo.color = POCKETBURST_SRGB16;
  CHECK(!pocketburst_render(burst, &network, &photo));
  long bound = pocketburst_memory(&frame, frames, 1, &network);
  if (getenv("SHOW")) printf("%ld %ld\n", (long)peak, bound);
  CHECK(peak <= bound && bound < 4 * peak);
  pocketburst_destroy(burst);
  free(noise);
}

static void memories() {
  __sanitizer_install_malloc_and_free_hooks(taken, freed);
  pocketburst_network usual = network_of(3, 2, 1, POCKETBURST_UINT8);
  memory((pocketburst_frame){.width = 2000, .height = 1500}, 4, usual, 32);
  memory((pocketburst_frame){.width = 600, .height = 400}, 8, usual, 128);
  memory((pocketburst_frame){.width = 600, .height = 400}, 1, network_of(3, 4, 4, 0), 128);
  memory((pocketburst_frame){.width = 600, .height = 400}, 1, network_of(2, 4, 2, 0), 128);
  pocketburst_network wide = usual;
  wide.halo = 16;
  memory((pocketburst_frame){.width = 600, .height = 400}, 8, wide, 128);
  for (kind = QUAD; kind <= YUV; kind++)
    memory((pocketburst_frame){.width = 1200, .height = 400}, 3, usual, 128);
  CHECK(!pocketburst_memory(&(pocketburst_frame){}, 8, 1, &usual));
}
#endif

int main(int count, char **arguments) {
  FILE *file = fopen(arguments[1], "rb");
  rule_length = fread(rule, sizeof *rule, MAX_RULE, file);
  fclose(file);
  odd_sizes();
  failures(2);
  for (kind = PACKED; kind <= YUV; kind++) failures(3);
  kind = BAYER;
#ifdef __SANITIZE_ADDRESS__
  memories();
#endif
  puts("passed");
}
