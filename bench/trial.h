/* What the cases of the benchmark share. */
#ifndef TRIAL_H
#define TRIAL_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timing.h"

#define COUNT_OF(list) (sizeof(list) / sizeof *(list))
enum { LONGEST = 64 * MIB, PAGE = 4096, BURST = 64, QUEUE = 4096, GO = QUEUE };

struct trial {
    const char *group, *name;
    /* One step, which is `operations` of what is reported. */
    void (*step)(const struct trial *);
    int operations, count;
    /* What varies among the cases of one step. */
    enum { PLAIN, SYNCHRONOUS, WILDCARD, NONBLOCKING, UNALIGNED, PERSISTENT, VARYING, RECEIVING } manner;
    MPI_Datatype (*make_type)(void);
};

static int me, ranks, other;
static unsigned char *outbox, *inbox;
static MPI_Request pending[QUEUE];
/* The steps taken so far, alike on all ranks. Stamps are made of it. */
static long tick;
/* The type of a ping-pong, and the bytes from its first to past its last. */
static MPI_Datatype type;
static MPI_Aint span;
static MPI_Win window;
static long *cells;

static void expect(const struct trial *trial, int is_right) {
    if (is_right) return;
    fprintf(stderr, "%s: rank %d got wrong data\n", trial->name, me);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void stamp(unsigned char *data, size_t length, long value) {
    if (length) data[0] = data[length - 1] = (unsigned char)value;
}

static int is_stamped(const unsigned char *data, size_t length, long value) {
    return !length || (data[0] == (unsigned char)value && data[length - 1] == data[0]);
}

#endif
