/* The time of a 1-byte ping-pong through each ABI and language, beside the standard ABI's.
 *
 *     cc -O2 bindings.c -o bindings && mpiexec -n 2 ./bindings PREFIX
 *
 * One process opens all the libraries, which share its engine, and takes them in turn in short rounds. So each ratio
 * compares times on the same cores within milliseconds. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 301, TRIPS = 5000 };
enum style { C_POINTERS, C_INTEGERS, FORTRAN, FORTRAN_DESCRIPTORS };

/* A handle is a number, or the address of the symbol that is named. */
static struct binding {
    const char *name, *library;
    enum style style;
    intptr_t world, byte;
    const char *world_symbol, *byte_symbol;
    void *send, *receive;
    double ratios[ROUNDS], nanoseconds[ROUNDS];
} bindings[] = {
    {"C, standard ABI", "libmpi_abi.so.1", C_POINTERS, 0x101, 0x247},
    {"C, MPICH's ABI", "rankwire/libmpi.so.12", C_INTEGERS, 0x44000000, 0x4c00010d},
    {"C, Open MPI's ABI", "rankwire/libmpi.so.40", C_POINTERS, 0, 0, "ompi_mpi_comm_world", "ompi_mpi_byte"},
    {"use mpi", "librankwire_fortran.so.1", FORTRAN, 0x101, 0x247},
    {"use mpi_f08", "librankwire_fortran.so.1", FORTRAN_DESCRIPTORS, 0x101, 0x247},
    {"use mpi, MPICH's ABI", "rankwire/libmpifort.so.12", FORTRAN, 0x44000000, 0x4c00010d},
    {"use mpi_f08, MPICH's ABI", "rankwire/libmpifort.so.12", FORTRAN_DESCRIPTORS, 0x44000000, 0x4c00010d},
    {"use mpi, Open MPI's ABI", "rankwire/libmpi_mpifh.so.40", FORTRAN, 0, 1},
};
enum { BINDINGS = sizeof bindings / sizeof *bindings };

static void *found(void *result) {
    if (!result) fprintf(stderr, "%s\n", dlerror()), exit(1);
    return result;
}

static void *open_library(const char *prefix, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/lib/%s", prefix, name);
    return found(dlopen(path, RTLD_NOW));
}

static void open_binding(struct binding *it, const char *prefix) {
    const char *names[][2] = {{"MPI_Send", "MPI_Recv"}, {"MPI_Send", "MPI_Recv"}, {"mpi_send_", "mpi_recv_"},
                              {"mpi_send_f08ts_", "mpi_recv_f08ts_"}};
    void *library = open_library(prefix, it->library);
    it->send = found(dlsym(library, names[it->style][0])), it->receive = found(dlsym(library, names[it->style][1]));
    if (it->world_symbol) {
        it->world = (intptr_t)found(dlsym(library, it->world_symbol));
        it->byte = (intptr_t)found(dlsym(library, it->byte_symbol));
    }
}

/* Rank 0 starts with a send, and rank 1 with a receive. */
#define PLAY(send, receive) \
    for (int trip = 0; trip < TRIPS; trip++) { \
        if (rank == 0) send; \
        receive; \
        if (rank == 1) send; \
    }

static void play(const struct binding *it, int rank) {
    char byte = 0;
    int status[8], one = 1, other = 1 - rank, tag = 0, world = it->world, type = it->byte, error;
    /* What gfortran makes for an array of one integer(1). */
    struct { void *base; ptrdiff_t offset, size; int version; char rank, type; short attribute; ptrdiff_t span, bounds[3]; }
        descriptor = {&byte, -1, 1, 0, 1, 1, 0, 1, {1, 1, 1}};
    void *buffer = it->style == FORTRAN_DESCRIPTORS ? (void *)&descriptor : &byte;
    typedef void *P;
    switch (it->style) {
    case C_POINTERS:
        PLAY(((int (*)(P, int, intptr_t, int, int, intptr_t))it->send)(buffer, 1, it->byte, other, 0, it->world),
             ((int (*)(P, int, intptr_t, int, int, intptr_t, P))it->receive)(buffer, 1, it->byte, other, 0, it->world, status))
        break;
    case C_INTEGERS:
        PLAY(((int (*)(P, int, int, int, int, int))it->send)(buffer, 1, type, other, 0, world),
             ((int (*)(P, int, int, int, int, int, P))it->receive)(buffer, 1, type, other, 0, world, status))
        break;
    default:
        PLAY(((void (*)(P, P, P, P, P, P, P))it->send)(buffer, &one, &type, &other, &tag, &world, &error),
             ((void (*)(P, P, P, P, P, P, P, P))it->receive)(buffer, &one, &type, &other, &tag, &world, status, &error))
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double *values) { return qsort(values, ROUNDS, sizeof *values, ascending), values[ROUNDS / 2]; }

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: mpiexec -n 2 bindings PREFIX\n"), 2;
    void *standard = open_library(argv[1], bindings[0].library);
    int rank;
    for (int b = 0; b < BINDINGS; b++) open_binding(&bindings[b], argv[1]);
    ((int (*)(void *, void *))found(dlsym(standard, "MPI_Init")))(NULL, NULL);
    ((int (*)(intptr_t, int *))found(dlsym(standard, "MPI_Comm_rank")))(bindings[0].world, &rank);
    for (int round = 0; round < ROUNDS && rank < 2; round++) {
        for (struct binding *it = bindings; it < bindings + BINDINGS; it++) {
            double start = now();
            play(it, rank);
            it->nanoseconds[round] = (now() - start) / TRIPS / 2;
            it->ratios[round] = it->nanoseconds[round] / bindings[0].nanoseconds[round];
        }
    }
    for (struct binding *it = bindings; it < bindings + BINDINGS && rank == 0; it++)
        printf("%-26s %6.1f ns  %.3f\n", it->name, median(it->nanoseconds), median(it->ratios));
    return ((int (*)(void))found(dlsym(standard, "MPI_Finalize")))();
}
