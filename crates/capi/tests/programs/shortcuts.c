/* The quick ways of short messages and collectives give what the general ones do. */
#include "check.h"

static int rank, size;

static double term(int of, int index) { return (of % 2 ? -1e16 : 1e16) / (index + 1) + of * 0.3; }

/* Six doubles are the most that take the quick way, and only while no other collective is under way. */
static void short_sums_have_the_same_bits_by_every_way(void) {
    double in[7], all[7], some[7];
    for (int i = 0; i < 7; i++) in[i] = term(rank, i);
    MPI_Allreduce(in, all, 7, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int round = 0; round < 60; round++) {
        int count = 1 + round % 6, way = round / 6 % 3;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        memcpy(some, in, sizeof in);
        if (round >= 30) MPI_Ibarrier(MPI_COMM_WORLD, &requests[0]);
        if (round % size == rank) MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        if (way == 2) MPI_Iallreduce(MPI_IN_PLACE, some, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
        else MPI_Allreduce(way ? MPI_IN_PLACE : in, some, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(!memcmp(some, all, count * sizeof *in) && some[count] == in[count]);
    }
}

/* Two ranks repeat notes of up to 14 bytes on a line of their own, with labels that wrap after 4,096 rounds. */
static void pairs_mix_up_no_notes(void) {
    for (int life = 0; life < 4; life++) {
        MPI_Comm pair;
        int me, ranks;
        MPI_Comm_split(MPI_COMM_WORLD, rank / 2, life % 2 ? rank : -rank, &pair);
        MPI_Comm_rank(pair, &me), MPI_Comm_size(pair, &ranks);
        for (int round = 0; round < (life ? life : 9000); round++) {
            unsigned char in[17], out[17], turn = round + 7 * life;
            int count = 1 + round % 17;
            for (int i = 0; i < count; i++) in[i] = turn + i + me;
            MPI_Allreduce(in, out, count, MPI_UNSIGNED_CHAR, MPI_SUM, pair);
            for (int i = 0; i < count; i++) CHECK(out[i] == (unsigned char)(ranks * (turn + i) + ranks - 1));
            if (round % 5 == 4) MPI_Barrier(pair);
            if (round % 7 < 6) continue;
            MPI_Bcast(in, 1, MPI_UNSIGNED_CHAR, 0, pair);
            CHECK_EQ(in[0], turn);
        }
        MPI_Comm_free(&pair);
    }
}

static void ring_on(MPI_Comm comm, int mark) {
    int me, ranks, got;
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &ranks);
    for (int twice = 0; twice < 2; twice++) {
        MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, twice, comm, &request);
        MPI_Ssend(&mark, 1, MPI_INT, (me + 1) % ranks, twice, comm);
        MPI_Wait(&request, &status);
        CHECK(got == mark && status.MPI_SOURCE == (me + ranks - 1) % ranks);
    }
    CHECK_FAILS(MPI_Send(&mark, 1, MPI_INT, ranks, 0, comm), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Send(&mark, 1, MPI_INT, 0, -5, comm), MPI_ERR_TAG);
    CHECK_FAILS(MPI_Recv(&got, 1, MPI_INT, 0, -5, comm, &status), MPI_ERR_TAG);
}

static void remembered_communicators_are_not_confused(void) {
    MPI_Comm comms[20];
    for (int i = 0; i < 20; i++) MPI_Comm_split(MPI_COMM_WORLD, i % 2 ? rank / 2 : rank % 2, i % 3 ? rank : -rank, &comms[i]);
    for (int i = 0; i < 40; i++) ring_on(comms[i % 20], i);
    for (int i = 0; i < 20; i++) {
        MPI_Comm stale = comms[i];
        ring_on(stale, i), MPI_Comm_free(&comms[i]);
        CHECK_FAILS(MPI_Send(&i, 1, MPI_INT, 0, 0, stale), MPI_ERR_COMM);
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), return_errors();
    short_sums_have_the_same_bits_by_every_way();
    pairs_mix_up_no_notes();
    remembered_communicators_are_not_confused();
    return MPI_Finalize();
}
