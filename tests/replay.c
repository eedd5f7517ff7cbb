/* Repeats the kernel calls that replay.py recorded: replay LIBRARY CALLS RESULTS.
 * Each buffer gets a heap block of its exact size, so that valgrind sees any access outside it. */
#include <stdio.h>
#include <stdlib.h>

#include "HalideRuntime.h"

#ifdef _WIN32
#include <windows.h>
#define open_library(path) LoadLibraryA(path)
#define find(library, name) (void *)GetProcAddress(library, name)
#else
#include <dlfcn.h>
#define open_library(path) dlopen(path, RTLD_NOW)
#define find(library, name) dlsym(library, name)
#endif

enum { MAX_ARGUMENTS = 32, MAX_DIMENSIONS = 5 };

struct argument {
  struct {
    int32_t dimensions; /* -1 for a scalar, whose value takes the place of the type. */
    struct halide_type_t type;
    int64_t first, size; /* Bytes before the first element, and in all. */
    halide_dimension_t shape[MAX_DIMENSIONS];
  } head;
  halide_buffer_t buffer;
  uint8_t *memory;
};

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "replay failed at: %s\n", what);
  exit(2);
}

static void *read_argument(struct argument *it, FILE *calls) {
  require(fread(&it->head, sizeof it->head, 1, calls) == 1, "an argument");
  size_t size = it->head.size;
  it->memory = malloc(size);
  require(fread(it->memory, 1, size, calls) == size, "a buffer");
  if (it->head.dimensions < 0) return &it->head.type;
  it->buffer = (halide_buffer_t){.host = it->memory + it->head.first, .type = it->head.type,
                                 .dimensions = it->head.dimensions, .dim = it->head.shape};
  return &it->buffer;
}

int main(int count, char **paths) {
  require(count == 4, "the command line");
  void *library = open_library(paths[1]);
  FILE *calls = fopen(paths[2], "rb"), *results = fopen(paths[3], "wb");
  require(library && calls && results, "opening the files");
  const char *(*variant)(void) = find(library, "pb_kernel_variant");
  const char *(*error)(void) = find(library, "pb_kernel_error");
  printf("%s\n", variant());

  struct { char name[60]; int32_t count; } call;
  while (fread(&call, sizeof call, 1, calls) == 1) {
    int (*kernel)(void **) = find(library, call.name);
    require(kernel && call.count <= MAX_ARGUMENTS, call.name);
    struct argument arguments[MAX_ARGUMENTS];
    void *pointers[MAX_ARGUMENTS];
    for (int i = 0; i < call.count; i++) pointers[i] = read_argument(&arguments[i], calls);
    fprintf(stderr, "%s\n", call.name); /* After a crash, the last line names the kernel. */
    int32_t status = kernel(pointers);
    if (status) {
      require(*error(), "the message of a refusal");
      fprintf(stderr, "  refused: %s\n", error());
    }
    fwrite(&status, sizeof status, 1, results);
    for (int i = 0; i < call.count; i++) {
      fwrite(arguments[i].memory, 1, arguments[i].head.size, results);
      free(arguments[i].memory);
    }
  }
  return fclose(results) != 0;
}
