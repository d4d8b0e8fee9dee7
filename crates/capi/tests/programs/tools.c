/* MPI_T shows the settings and the queues, before, during and after MPI. */
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name) {
    MPI_T_cvar_handle handle;
    int index, count;
    CHECK_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK_EQ(count, MPI_MAX_INFO_VAL);
    return handle;
}

static MPI_T_pvar_handle variable(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static unsigned long long level(const char *name) {
    MPI_T_pvar_handle handle = variable(name, MPI_T_PVAR_CLASS_LEVEL);
    unsigned long long value;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_free(session, &handle), MPI_SUCCESS);
    return value;
}

static void check_state(const char *expected) {
    char name[32];
    int index, state, value, room = sizeof name;
    MPI_T_enum states;
    MPI_T_pvar_get_index("state", MPI_T_PVAR_CLASS_STATE, &index);
    MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, &states, NULL, NULL, NULL, NULL, NULL, NULL);
    MPI_T_pvar_read(session, variable("state", MPI_T_PVAR_CLASS_STATE), &state);
    CHECK_EQ(MPI_T_enum_get_item(states, state, &value, name, &room), MPI_SUCCESS);
    CHECK(value == state && !strcmp(name, expected) && room == (int)strlen(expected) + 1);
}

static void every_variable_is_in_one_category(void) {
    int categories, controls, variables, seen[2][64] = {{0}}, indices[64], counts[2];
    MPI_T_category_get_num(&categories), MPI_T_cvar_get_num(&controls), MPI_T_pvar_get_num(&variables);
    for (int category = 0; category < categories; category++) {
        char name[64];
        int room = sizeof name, index;
        MPI_T_category_get_info(category, name, &room, NULL, NULL, &counts[0], &counts[1], NULL);
        CHECK(MPI_T_category_get_index(name, &index) == MPI_SUCCESS && index == category);
        for (int kind = 0; kind < 2; kind++) {
            (kind ? MPI_T_category_get_pvars : MPI_T_category_get_cvars)(category, 64, indices);
            for (int i = 0; i < counts[kind]; i++) seen[kind][indices[i]]++;
        }
    }
    for (int i = 0; i < 64; i++) CHECK(seen[0][i] == (i < controls) && seen[1][i] == (i < variables));
}

static void misuse_is_answered_with_a_code(void) {
    MPI_T_pvar_handle posted = variable("posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_session other;
    MPI_T_event_registration registration;
    unsigned long long value;
    int number;
    CHECK_EQ(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    CHECK_EQ(MPI_T_pvar_read(session, posted, NULL), MPI_T_ERR_INVALID);
    MPI_T_pvar_session_create(&other);
    CHECK_EQ(MPI_T_pvar_read(other, posted, &value), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_session_free(&other);
    CHECK_EQ(MPI_T_pvar_read(other, posted, &value), MPI_T_ERR_INVALID_SESSION);
    CHECK_EQ(MPI_T_pvar_get_index("state", MPI_T_PVAR_CLASS_LEVEL, &number), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_category_get_num_events(-1, &number), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_cvar_write(control("RANKWIRE_TRACE"), "1"), MPI_T_ERR_CVAR_SET_NEVER);
    CHECK(MPI_T_event_get_num(&number) == MPI_SUCCESS && number == 0);
    CHECK(MPI_T_source_get_num(&number) == MPI_SUCCESS && number == 0);
    CHECK_EQ(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID_INDEX);
}

/* With an eager limit of 16 bytes, the longer message leaves its data with the sender, if that is another rank. */
static void the_queues_are_counted(void) {
    int rank = world_rank(), size = world_size(), before = (rank + size - 1) % size, never, in[8], out[8] = {0};
    MPI_Request requests[3];
    MPI_Irecv(&never, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    CHECK_EQ(level("posted_recvq_length"), 1);
    MPI_Cancel(&requests[0]);
    MPI_Isend(out, 3, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(out, 8, MPI_INT, (rank + 1) % size, 2, MPI_COMM_WORLD, &requests[2]);
    MPI_Probe(before, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(level("posted_recvq_length") == 0 && level("unexpected_recvq_length") == 2);
    CHECK_EQ(level("unexpected_recvq_bytes"), (size > 1 ? 3 : 3 + 8) * sizeof(int));
    for (int tag = 1; tag <= 2; tag++) MPI_Recv(in, 8, MPI_INT, before, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(level("unexpected_recvq_length") == 0 && level("pending_transfers") == 0);
}

static atomic_int is_over;

static void *sample(void *unused) {
    for (; !is_over; usleep(200)) CHECK(level("communicators") <= 2);
    return unused;
}

int main(void) {
    char text[MPI_MAX_INFO_VAL];
    int provided, count;
    pthread_t sampler;
    MPI_T_cvar_handle limit;
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    CHECK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS && provided == MPI_THREAD_MULTIPLE);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_T_finalize();
    MPI_T_pvar_session_create(&session);
    every_variable_is_in_one_category();
    misuse_is_answered_with_a_code();
    check_state("not_started");
    CHECK_EQ(MPI_T_cvar_write(limit = control("RANKWIRE_EAGER_LIMIT"), "16"), MPI_SUCCESS);

    pthread_create(&sampler, NULL, sample, NULL);
    MPI_Init(NULL, NULL);
    check_state("running");
    CHECK_EQ(MPI_T_cvar_write(limit, "32"), MPI_T_ERR_CVAR_SET_NOT_NOW);
    the_queues_are_counted();
    MPI_Finalize();
    is_over = 1;
    pthread_join(sampler, NULL);

    check_state("stopped");
    CHECK(MPI_T_cvar_read(limit, text) == MPI_SUCCESS && !strcmp(text, "16"));
    MPI_T_finalize();
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK_EQ(MPI_T_cvar_read(limit, text), MPI_T_ERR_INVALID_HANDLE);
    return MPI_T_finalize();
}
