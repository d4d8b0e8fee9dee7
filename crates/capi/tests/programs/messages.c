/* Messages round a ring: every mode and form of send, exchanges, probes, cancelling, and derived types. */
#include "check.h"

enum { LONGEST = 100000, TAG = 5 };
#define WORLD MPI_COMM_WORLD

static int out[LONGEST], in[LONGEST], rank, left, right;

static void fill(int *buffer, int count, int salt) {
    for (int i = 0; i < count; i++) buffer[i] = 7 * i + rank + salt;
}

static void expect(const MPI_Status *status, int count, int salt) {
    int received;
    MPI_Get_count(status, MPI_INT, &received);
    CHECK(status->MPI_SOURCE == left && status->MPI_TAG == TAG && received == count);
    for (int i = 0; i < count; i++) CHECK_EQ(in[i], 7 * i + left + salt);
}

static void modes(int count) {
    typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int Requesting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    Blocking *blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    Requesting *nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    Requesting *persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Request receive, once, standing;
    MPI_Status status;
    MPI_Recv_init(in, LONGEST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
    for (int mode = 0; mode < 4; mode++) {
        persistent[mode](out, count, MPI_INT, right, TAG, WORLD, &standing);
        for (int form = 0; form < 4; form++) {
            fill(out, count, form), MPI_Start(&receive), MPI_Barrier(WORLD);
            if (form == 0) blocking[mode](out, count, MPI_INT, right, TAG, WORLD);
            if (form == 1) nonblocking[mode](out, count, MPI_INT, right, TAG, WORLD, &once), MPI_Wait(&once, &status);
            if (form >= 2) MPI_Startall(1, &standing), MPI_Wait(&standing, &status);
            MPI_Wait(&receive, &status), expect(&status, count, form);
        }
        MPI_Request_free(&standing);
    }
    MPI_Request_free(&receive);
}

static void exchanges(int count) {
    MPI_Request request;
    MPI_Status status;
    fill(out, count, 1), MPI_Sendrecv(out, count, MPI_INT, right, TAG, in, LONGEST, MPI_INT, left, TAG, WORLD, &status);
    expect(&status, count, 1);
    fill(in, count, 2), MPI_Sendrecv_replace_c(in, count, MPI_INT, right, TAG, left, TAG, WORLD, &status);
    expect(&status, count, 2);
    fill(out, count, 3), MPI_Isendrecv(out, count, MPI_INT, right, TAG, in, count, MPI_INT, left, TAG, WORLD, &request);
    MPI_Wait(&request, &status), expect(&status, count, 3);
    fill(in, count, 4), MPI_Isendrecv_replace(in, count, MPI_INT, right, TAG, left, TAG, WORLD, &request);
    MPI_Wait(&request, &status), expect(&status, count, 4);
}

static void probes(int count) {
    for (int kind = 0; kind < 4; kind++) {
        MPI_Request send, receive;
        MPI_Message message;
        MPI_Status status;
        int found = 0, announced;
        fill(out, count, kind), MPI_Isend(out, count, MPI_INT, right, TAG, WORLD, &send);
        if (kind == 0) MPI_Probe(MPI_ANY_SOURCE, TAG, WORLD, &status);
        while (kind == 1 && !found) MPI_Iprobe(left, MPI_ANY_TAG, WORLD, &found, &status);
        if (kind == 2) MPI_Mprobe(left, TAG, WORLD, &message, &status);
        while (kind == 3 && !found) MPI_Improbe(left, TAG, WORLD, &found, &message, &status);
        MPI_Get_count(&status, MPI_INT, &announced);
        MPI_Iprobe(left, TAG, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(announced == count && found == (kind < 2));
        if (kind < 2) MPI_Recv(in, count, MPI_INT, left, TAG, WORLD, &status);
        if (kind == 2) MPI_Mrecv(in, count, MPI_INT, &message, &status);
        if (kind == 3) MPI_Imrecv(in, count, MPI_INT, &message, &receive), MPI_Wait(&receive, &status);
        CHECK(kind < 2 || message == MPI_MESSAGE_NULL);
        expect(&status, count, kind), MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_Barrier(WORLD);
    }
}

static void nobody(void) {
    MPI_Message message;
    MPI_Status statuses[3];
    MPI_Sendrecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[1]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(NULL, 0, MPI_DATATYPE_NULL, &message, &statuses[2]);
    for (int i = 0, count; i < 3; i++) {
        MPI_Get_count(&statuses[i], MPI_INT, &count);
        CHECK(statuses[i].MPI_SOURCE == MPI_PROC_NULL && statuses[i].MPI_TAG == MPI_ANY_TAG && count == 0);
    }
}

static void cancelled_receive_takes_nothing(void) {
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(in, 1, MPI_INT, left, TAG, WORLD, &request), MPI_Cancel(&request), MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(WORLD), exchanges(1);
}

/* Two receives fill alternate columns of one matrix, with a type that is freed while they are pending. Then a column
 * arrives as plain integers, in a longer buffer. */
static void columns(void) {
    enum { ROWS = 20 };
    int matrix[ROWS][2], count;
    MPI_Datatype column, copy;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Type_vector(ROWS, 1, 2, MPI_INT, &column), MPI_Type_commit(&column), MPI_Type_dup(column, &copy);
    for (int c = 0; c < 2; c++) MPI_Irecv(&matrix[0][c], 1, copy, left, c, WORLD, &requests[c]);
    MPI_Type_free(&copy);
    for (int c = 1; c >= 0; c--) fill(out, ROWS, 100 * c), MPI_Send(out, ROWS, MPI_INT, right, c, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2 * ROWS; i++) CHECK_EQ(matrix[i / 2][i % 2], 7 * (i / 2) + left + 100 * (i % 2));
    MPI_Sendrecv(matrix, 1, column, left, 2, in, LONGEST, MPI_INT, right, 2, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(count, ROWS);
    for (int i = 0; i < ROWS; i++) CHECK_EQ(in[i], 7 * i + rank);
}

int main(void) {
    const int counts[] = {0, 1, 300, LONGEST};
    MPI_Init(NULL, NULL);
    rank = world_rank(), right = (rank + 1) % world_size(), left = (rank + world_size() - 1) % world_size();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 4; i++) modes(counts[i]), MPI_Barrier(WORLD), exchanges(counts[i]), probes(counts[i]);
    nobody(), cancelled_receive_takes_nothing(), columns();
    return MPI_Finalize();
}
