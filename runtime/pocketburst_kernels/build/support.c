/* Turns Halide's errors into a message for the calling thread, and chooses the instruction set. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

#include "HalideRuntime.h"

enum { MESSAGE_SIZE = 512 };
static enum variant chosen;

#ifdef _WIN32
/* Halide's objects follow Microsoft's conventions, and refer to this marker that MinGW lacks. */
int _fltused;
#endif

#ifdef __ANDROID__
/* Android's loader supports thread_local only from Android 10. */
#include <pthread.h>

static pthread_key_t key;
static bool has_key;

[[gnu::constructor]] static void make_key() {
  has_key = pthread_key_create(&key, free) == 0;
}

/* Returns NULL when memory has run out. */
static char *thread_message() {
  if (!has_key) return nullptr;
  if (!pthread_getspecific(key)) pthread_setspecific(key, calloc(MESSAGE_SIZE, 1));
  return pthread_getspecific(key);
}
#else
static char *thread_message() {
  static thread_local char message[MESSAGE_SIZE];
  return message;
}
#endif

/* Halide's own handler aborts the process. After this one, the kernel returns its error code. */
static void keep_message(void *, const char *text) {
  char *message = thread_message();
  if (!message) return;
  size_t length = strlen(text);
  if (length >= MESSAGE_SIZE) length = MESSAGE_SIZE - 1;
  while (length > 0 && text[length - 1] == '\n') length--;
  memcpy(message, text, length);
  message[length] = '\0';
}

#ifdef __x86_64__
#include <cpuid.h>

static const char *const NAMES[] = {
    [UNSUPPORTED] = "none", [SSE4] = "sse4", [AVX2] = "avx2", [AVX512] = "avx512"};

static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static enum variant newest_variant() {
  unsigned a, b, c, d, saved;
  __cpuid(1, a, b, c, d);
  if (!has(c, bit_SSSE3 | bit_SSE4_1)) return UNSUPPORTED;
  if (!has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return SSE4;
  /* XCR0 says which registers the system saves on a task switch: 0x06 is YMM and 0xe0 is ZMM. */
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return SSE4;
  if (!has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return SSE4;
  unsigned skylake = bit_AVX512F | bit_AVX512CD | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ;
  return has(saved, 0xe0) && has(b, skylake) ? AVX512 : AVX2;
}
#else
static const char *const NAMES[] = {[UNSUPPORTED] = "none", [NEON] = "neon"};

static enum variant newest_variant() { return NEON; }
#endif

/* POCKETBURST_SIMD names an older instruction set, to test it or to match another processor. */
[[gnu::constructor]] static void start() {
  halide_set_error_handler(keep_message);
  enum variant newest = newest_variant();
  const char *wanted = getenv("POCKETBURST_SIMD");
  chosen = wanted && *wanted ? UNSUPPORTED : newest;
  for (enum variant each = SSE4; wanted && each <= newest; each++) {
    if (strcmp(wanted, NAMES[each]) == 0) chosen = each;
  }
}

bool processor_runs(enum variant variant) { return variant <= chosen; }

int refuse_processor() {
  keep_message(nullptr, newest_variant() == UNSUPPORTED
                         ? "this processor lacks SSE4.1, which the kernels need"
                         : "this processor or library lacks the instruction set in POCKETBURST_SIMD");
  return halide_error_code_generic_error;
}

EXPORT const char *pb_kernel_error() {
  const char *message = thread_message();
  return message ? message : "out of memory";
}

EXPORT const char *pb_kernel_variant() { return NAMES[chosen]; }
