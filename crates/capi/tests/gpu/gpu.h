/* Memory of every kind, through the CUDA driver. That is loaded after MPI has started, as CUDA's runtime does it, and
 * needs no toolkit. */
#ifndef GPU_H
#define GPU_H

#include "check.h"
#include <dlfcn.h>
#include <stdint.h>

typedef enum { ON_HOST, PINNED, ON_DEVICE, MANAGED, POOLED } Kind;

static void *driver, *context;

/* Pointers and sizes are all passed alike. */
static inline void call_driver(const char *name, uintptr_t first, uintptr_t second, uintptr_t third) {
    int (*function)(uintptr_t, uintptr_t, uintptr_t);
    *(void **)&function = dlsym(driver, name);
    int code = function ? function(first, second, third) : -1;
    if (code) fprintf(stderr, "%s failed with %d\n", name, code), exit(1);
}
#define CUDA(name, first, second, third) call_driver(#name, (uintptr_t)(first), (uintptr_t)(second), (uintptr_t)(third))

static inline void start_cuda(void) {
    CHECK(driver = dlopen("libcuda.so.1", RTLD_NOW));
    int gpus = 0;
    CUDA(cuInit, 0, 0, 0);
    CUDA(cuDeviceGetCount, &gpus, 0, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, world_rank() % gpus, 0);
    CUDA(cuCtxSetCurrent, context, 0, 0);
}

static inline char *allocate_as(Kind kind, size_t bytes) {
    char *memory = NULL;
    if (kind == ON_HOST) memory = malloc(bytes);
    if (kind == PINNED) CUDA(cuMemAllocHost_v2, &memory, bytes, 0);
    if (kind == ON_DEVICE) CUDA(cuMemAlloc_v2, &memory, bytes, 0);
    if (kind == MANAGED) CUDA(cuMemAllocManaged, &memory, bytes, 1);
    if (kind == POOLED) CUDA(cuMemAllocAsync, &memory, bytes, 0);
    return memory;
}

static inline void free_as(Kind kind, void *memory) {
    if (kind == ON_HOST) free(memory);
    if (kind == PINNED) CUDA(cuMemFreeHost, memory, 0, 0);
    if (kind == ON_DEVICE || kind == MANAGED) CUDA(cuMemFree_v2, memory, 0, 0);
    if (kind == POOLED) CUDA(cuMemFreeAsync, memory, 0, 0);
}

/* Like cudaMemcpy, it may return before the bytes have reached a GPU. */
static inline void copy_anywhere(void *into, const void *from, size_t bytes) {
    if (bytes) CUDA(cuMemcpy, into, from, bytes);
}

#endif
