/* The wait, test and get-status families on null, inactive, pending, complete, failed and generalized requests. */
#include "check.h"

enum { NULL_ONE, INACTIVE, FIRST, SECOND, COUNT, UNWRITTEN = 12345 };

static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT];
static int in[COUNT], indices[COUNT], flag, which, done;

static void post(void) {
    for (int i = FIRST; i < COUNT; i++) MPI_Irecv(&in[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < COUNT; i++) statuses[i].MPI_ERROR = UNWRITTEN;
}

static void deliver(int tag, int count) { MPI_Ssend((int[]){tag, tag}, count, MPI_INT, 0, tag, MPI_COMM_SELF); }

static void nothing_active(void) {
    MPI_Waitany(COUNT, requests, &which, statuses);
    CHECK(which == MPI_UNDEFINED && statuses->MPI_SOURCE == MPI_ANY_SOURCE && statuses->MPI_TAG == MPI_ANY_TAG);
    MPI_Testany(COUNT, requests, &which, &flag, MPI_STATUS_IGNORE);
    CHECK(flag && which == MPI_UNDEFINED);
    MPI_Waitsome(COUNT, requests, &done, indices, statuses);
    CHECK_EQ(done, MPI_UNDEFINED);
    MPI_Testall(0, NULL, &flag, MPI_STATUSES_IGNORE);
    CHECK(flag && requests[INACTIVE] != MPI_REQUEST_NULL);
}

static void one_at_a_time(void) {
    post(), MPI_Testsome(COUNT, requests, &done, indices, statuses);
    MPI_Testany(COUNT, requests, &which, &flag, statuses);
    CHECK(done == 0 && !flag && which == MPI_UNDEFINED);
    deliver(SECOND, 1), MPI_Testall(COUNT, requests, &flag, statuses);
    CHECK(!flag && requests[SECOND] != MPI_REQUEST_NULL);
    MPI_Request_get_status_any(COUNT, requests, &which, &flag, statuses);
    CHECK(flag && which == SECOND && statuses->MPI_TAG == SECOND);
    MPI_Request_get_status_some(COUNT, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == SECOND);
    MPI_Waitany(COUNT, requests, &which, statuses);
    CHECK(which == SECOND && requests[SECOND] == MPI_REQUEST_NULL && in[SECOND] == SECOND);
    deliver(FIRST, 1), MPI_Request_get_status_all(COUNT, requests, &flag, statuses);
    CHECK(flag && statuses[FIRST].MPI_TAG == FIRST && statuses[INACTIVE].MPI_TAG == MPI_ANY_TAG);
    statuses[FIRST].MPI_ERROR = UNWRITTEN, MPI_Test(&requests[FIRST], &flag, &statuses[FIRST]);
    CHECK(flag && requests[FIRST] == MPI_REQUEST_NULL && statuses[FIRST].MPI_ERROR == UNWRITTEN);
}

static void errors_in_statuses(void) {
    post(), deliver(FIRST, 1), deliver(SECOND, 1);
    CHECK_EQ(MPI_Waitall(COUNT, requests, statuses), MPI_SUCCESS);
    CHECK(statuses[FIRST].MPI_ERROR == MPI_SUCCESS && statuses[SECOND].MPI_ERROR == MPI_SUCCESS);
    for (int call = 0; call < 8; call++) {
        int failing = FIRST + call % 2, first = call < 4 ? FIRST : 0, class;
        post(), deliver(failing, 2), deliver(FIRST + SECOND - failing, 1);
        if (call / 2 == 0) CHECK_FAILS(MPI_Waitall(COUNT, requests, statuses), MPI_ERR_IN_STATUS);
        if (call / 2 == 1) CHECK_FAILS(MPI_Testall(COUNT, requests, &flag, statuses), MPI_ERR_IN_STATUS);
        if (call / 2 == 2) CHECK_FAILS(MPI_Waitsome(COUNT, requests, &done, indices, statuses), MPI_ERR_IN_STATUS);
        if (call / 2 == 3) CHECK_FAILS(MPI_Testsome(COUNT, requests, &done, indices, statuses), MPI_ERR_IN_STATUS);
        for (int i = 0; i < 2; i++) {
            MPI_Error_class(statuses[first + i].MPI_ERROR, &class);
            CHECK_EQ(class, FIRST + i == failing ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            CHECK(requests[FIRST + i] == MPI_REQUEST_NULL);
        }
    }
    post(), deliver(FIRST, 2), deliver(SECOND, 1);
    CHECK_FAILS(MPI_Waitany(COUNT, requests, &which, statuses), MPI_ERR_TRUNCATE);
    CHECK(which == FIRST && statuses->MPI_ERROR == UNWRITTEN);
    MPI_Request_free(&requests[SECOND]);
}

static void a_stale_handle_is_refused_before_any_wait(void) {
    char text[MPI_MAX_ERROR_STRING];
    post(), deliver(SECOND, 1);
    MPI_Wait(&(MPI_Request){requests[SECOND]}, MPI_STATUS_IGNORE);
    CHECK_FAILS(MPI_Testall(COUNT, requests, &flag, statuses), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Waitany(COUNT, requests, &which, statuses), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Waitsome(COUNT, requests, &done, indices, statuses), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Waitall(COUNT, requests, statuses), MPI_ERR_REQUEST);
    MPI_Error_string(MPI_ERR_REQUEST, text, &done);
    CHECK(strstr(text, "MPI_Waitall: request 3 has been completed or freed already"));
    requests[SECOND] = MPI_REQUEST_NULL, deliver(FIRST, 1);
    CHECK_EQ(MPI_Waitall(COUNT, requests, statuses), MPI_SUCCESS);
}

typedef struct { int queries, frees, cancels, outcome; } Calls;

static int query(void *calls, MPI_Status *status) {
    ((Calls *)calls)->queries++, status->MPI_TAG = world_size();
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *calls) { return ((Calls *)calls)->frees++, ((Calls *)calls)->outcome; }
static int cancel(void *calls, int complete) { return ((Calls *)calls)->cancels += 1 + 10 * complete, MPI_SUCCESS; }

static void generalized(void) {
    Calls calls = {0};
    MPI_Request *request = &requests[FIRST], copy;
    MPI_Grequest_start(query, release, cancel, &calls, request), MPI_Test(request, &flag, statuses);
    MPI_Cancel(request), MPI_Grequest_complete(*request), MPI_Cancel(request);
    CHECK(!flag && calls.queries == 0 && calls.cancels == 12);
    MPI_Request_get_status(*request, &flag, MPI_STATUS_IGNORE);
    CHECK(flag && calls.queries == 1 && calls.frees == 0);
    MPI_Waitall(COUNT, requests, statuses), MPI_Get_count(&statuses[FIRST], MPI_INT, &done);
    CHECK(calls.queries == 2 && calls.frees == 1 && done == 3 && statuses[FIRST].MPI_TAG == world_size());

    MPI_Grequest_start(query, release, cancel, &calls, request), copy = *request, MPI_Request_free(request);
    CHECK_EQ(calls.frees, 1);
    MPI_Grequest_complete(copy);
    CHECK(calls.queries == 2 && calls.frees == 2);

    calls.outcome = MPI_ERR_OTHER;
    MPI_Grequest_start(query, release, cancel, &calls, request), MPI_Grequest_complete(*request);
    CHECK_FAILS(MPI_Wait(request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided), return_errors();
    for (int i = 0; i < COUNT; i++) requests[i] = MPI_REQUEST_NULL;
    MPI_Recv_init(in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[INACTIVE]);
    nothing_active(), one_at_a_time(), errors_in_statuses(), a_stale_handle_is_refused_before_any_wait(), generalized();
    return MPI_Finalize();
}
