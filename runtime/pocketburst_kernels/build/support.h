/* What the generated entry points need from support.c. */

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

/* The instruction sets of platforms.py. A processor that runs one runs the earlier ones too. */
enum variant { UNSUPPORTED = 1, SSE4, NEON = SSE4, AVX2, AVX512 };

bool processor_runs(enum variant variant);

/* Sets the thread's message and returns an error code. */
int refuse_processor();
