/* For a program that holds several cases, each of which is a job of its own and is chosen by the first argument.
 *
 *     CASE(name, ranks, "words, that, it must fail with") { ... }
 *
 * A case with no words must succeed in silence. A failure must also name each line of its case that is marked HERE. */
#ifndef CASES_H
#define CASES_H

#include "check.h"

#include <unistd.h>

/* A call that is the last of its function, or that is merged with another, has no line of its own. */
#ifdef __clang__
#pragma clang optimize off
#else
#pragma GCC optimize("O0")
#endif

#ifndef LEVEL
#define LEVEL MPI_THREAD_SINGLE
#endif
#define W MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE

enum { MANY = 1 << 20 };
static int rank, size, other, in[MANY], out[MANY];
static MPI_Request requests[4];

static struct entry {
    const char *name;
    void (*body)(void);
    struct entry *next;
} *entries;

#define CASE(name, ranks, words) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { \
        static struct entry entry = {#name, name, NULL}; \
        entry.next = entries, entries = &entry; \
    } \
    static void name(void)

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static inline MPI_Datatype strided(int count, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    return committed(type);
}

/* Two fields of four bytes, with no gap. */
static inline MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){first, second}, &type);
    return committed(type);
}

int main(int argc, char **argv) {
    int provided;
    struct entry *entry = entries;
    CHECK(argc == 2);
    while (entry && strcmp(entry->name, argv[1])) entry = entry->next;
    CHECK(entry);
    MPI_Init_thread(&argc, &argv, LEVEL, &provided);
    rank = world_rank(), size = world_size(), other = rank ^ 1;
    entry->body();
    return MPI_Finalize();
}

#endif
