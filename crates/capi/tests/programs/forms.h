/* Runs a collective in whichever of its six forms `form` selects. */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

enum { FORMS = 6 };
static int form;
#define IS_LARGE (form >= FORMS / 2)

#define IN_WIDTH(suffix, Blocking, Nonblocking, ...) \
    do { \
        MPI_Request request_ = MPI_REQUEST_NULL; \
        if (form % 3 == 0) MPI_##Blocking##suffix(__VA_ARGS__); \
        if (form % 3 == 1) MPI_##Nonblocking##suffix(__VA_ARGS__, &request_); \
        if (form % 3 == 2) MPI_##Blocking##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request_), MPI_Start(&request_); \
        MPI_Wait(&request_, MPI_STATUS_IGNORE); \
        if (form % 3 == 2) MPI_Request_free(&request_); \
    } while (0)

#define COLLECTIVE(...) \
    do { \
        if (IS_LARGE) IN_WIDTH(_c, __VA_ARGS__); \
        else IN_WIDTH(, __VA_ARGS__); \
    } while (0)

/* The counts and displacements of a v or w form, in both widths. `ARRAY` passes the one that `form` needs. */
enum { MOST_BLOCKS = 16 };
typedef union {
    int narrow[MOST_BLOCKS];
    MPI_Count wide[MOST_BLOCKS];
} Integers;
#define ARRAY(integers) ((void *)&(integers))

static inline void put(Integers *integers, int index, int value) {
    if (IS_LARGE) integers->wide[index] = value;
    else integers->narrow[index] = value;
}

/* The even ranks facing the odd ones. */
static inline MPI_Comm evens_and_odds(void) {
    MPI_Comm half, both;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank() % 2, 0, &both);
    MPI_Comm_free(&half);
    return both;
}

#endif
