/* Many collectives, cancelled sends, attached regions and attributes at once, completed in several orders. The lists
 * are long enough for the library to treat them as long. */
#include "check.h"

enum Order { FORWARD, BACKWARD, WAITALL, TESTALL, WAITANY, TESTSOME, ORDERS };

static int place(int step, int count, enum Order order) {
    return order == BACKWARD ? count - 1 - step : step;
}

/* Returns how many had been cancelled. */
static int complete(int count, MPI_Request *requests, enum Order order) {
    MPI_Status *statuses = calloc(count, sizeof *statuses);
    int *indices = calloc(count, sizeof *indices), done = 0, cancelled = 0;
    while (done < count) {
        int found = 1;
        if (order == WAITALL) {
            MPI_Waitall(found = count, requests, statuses);
        } else if (order == TESTALL) {
            MPI_Testall(count, requests, &found, statuses);
            found *= count;
        } else if (order == WAITANY) {
            MPI_Waitany(count, requests, indices, &statuses[done]);
        } else if (order == TESTSOME) {
            MPI_Testsome(count, requests, &found, indices, &statuses[done]);
        } else {
            MPI_Wait(&requests[place(done, count, order)], &statuses[done]);
        }
        done += found;
    }
    for (int i = 0; i < count; i++) {
        CHECK(requests[i] == MPI_REQUEST_NULL);
        MPI_Test_cancelled(&statuses[i], &done);
        cancelled += done;
    }
    free(statuses);
    free(indices);
    return cancelled;
}

static void collectives(int count, enum Order order) {
    MPI_Request *requests = calloc(count, sizeof *requests);
    int *sums = calloc(count, sizeof *sums);
    for (int i = 0; i < count; i++) {
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    }
    CHECK_EQ(complete(count, requests, order), 0);
    for (int i = 0; i < count; i++) CHECK_EQ(sums[i], i * world_size());
    free(requests);
    free(sums);
}

static void cancelled_sends(int count, enum Order order) {
    MPI_Request *requests = calloc(count, sizeof *requests);
    int next = (world_rank() + 1) % world_size(), is_left;
    for (int i = 0; i < count; i++) MPI_Issend(&next, 1, MPI_INT, next, i, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < count; i++) MPI_Cancel(&requests[place(i, count, order)]);
    CHECK_EQ(complete(count, requests, order), count);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_left, MPI_STATUS_IGNORE);
    CHECK(!is_left);
    MPI_Barrier(MPI_COMM_WORLD);
    free(requests);
}

/* Every other word is a region. The next rank's newest one is read now and then, while its list changes. */
static void regions(int count, enum Order order) {
    int next = (world_rank() + 1) % world_size(), previous = (world_rank() + world_size() - 1) % world_size();
    long *words = calloc(2 * count, sizeof *words), found;
    MPI_Aint own, theirs;
    MPI_Win window;
    MPI_Get_address(words, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    for (int step = 0; step < 2 * count; step++) {
        int attaches = step < count, i = place(step % count, count, order);
        words[2 * i] = i;
        CHECK_EQ(attaches ? MPI_Win_attach(window, &words[2 * i], sizeof(long)) : MPI_Win_detach(window, &words[2 * i]), 0);
        if (step % 50 != 49) continue;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Aint address = theirs + 2 * i * sizeof(long);
        CHECK_FAILS(MPI_Get(&found, 1, MPI_LONG, next, address, 1, MPI_LONG, window), attaches ? 0 : MPI_ERR_RMA_RANGE);
        CHECK_EQ(MPI_Win_flush(next, window), 0);
        CHECK(!attaches || found == i);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(words);
}

static void attributes(int count, enum Order order) {
    int *keys = calloc(count, sizeof *keys), *value, is_set;
    for (int i = 0; i < count; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(MPI_COMM_WORLD, keys[i], &keys[i]);
    }
    for (int step = 0; step < count; step++) {
        int *key = &keys[place(step, count, order)];
        MPI_Comm_get_attr(MPI_COMM_WORLD, *key, &value, &is_set);
        CHECK(is_set && value == key);
        MPI_Comm_delete_attr(MPI_COMM_WORLD, *key);
        MPI_Comm_free_keyval(key);
    }
    free(keys);
}

int main(void) {
    enum { COUNT = 300 };
    MPI_Init(NULL, NULL);
    for (enum Order order = FORWARD; order < ORDERS; order++) {
        collectives(COUNT, order);
        cancelled_sends(COUNT, order);
        if (order > BACKWARD) continue;
        regions(COUNT, order);
        attributes(COUNT, order);
    }
    return MPI_Finalize();
}
