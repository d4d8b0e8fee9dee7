/* Every way in which one rank reaches another's memory. */
#include "../programs/check.h"

#include <unistd.h>

#define W MPI_COMM_WORLD

enum { LONG = 1 << 20, ADDITIONS = 100 };
static int rank, size, next, previous, sent[LONG], got[LONG], plain[2];

static void a_long_message_comes_from_a_sender_that_is_away(void) {
    MPI_Request request;
    for (int i = 0; i < LONG; i++) sent[i] = i + rank;
    if (rank == 0) MPI_Recv(got, LONG, MPI_INT, previous, 0, W, MPI_STATUS_IGNORE);
    if (next == 0) MPI_Isend(sent, LONG, MPI_INT, 0, 0, W, &request), usleep(100000), MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; rank == 0 && i < LONG; i++) CHECK_EQ(got[i], i + previous);
}

/* `own` has two integers, and `places` says where each rank's are. */
static void use_and_free(MPI_Win window, int *own, const MPI_Aint *places) {
    int one = 1;
    own[0] = own[1] = 0;
    MPI_Win_fence(0, window);
    MPI_Put(&sent[5], 1, MPI_INT, next, places[next], 1, MPI_INT, window);
    for (int n = 0; n < ADDITIONS * size; n++)
        MPI_Accumulate(&one, 1, MPI_INT, n % size, places[n % size] + sizeof one, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(own[0], 5 + previous);
    CHECK_EQ(own[1], ADDITIONS * size);
    MPI_Win_free(&window);
}

static void windows_of_every_kind_work(void) {
    MPI_Aint places[8] = {0}, address;
    MPI_Win window;
    int *own;
    MPI_Win_create(plain, sizeof plain, 1, MPI_INFO_NULL, W, &window), use_and_free(window, plain, places);
    MPI_Alloc_mem(sizeof plain, MPI_INFO_NULL, &own);
    MPI_Win_create(own, sizeof plain, 1, MPI_INFO_NULL, W, &window), use_and_free(window, own, places);
    MPI_Win_allocate(sizeof plain, 1, MPI_INFO_NULL, W, &own, &window), use_and_free(window, own, places);
    MPI_Win_allocate_shared(sizeof plain, 1, MPI_INFO_NULL, W, &own, &window), use_and_free(window, own, places);
    MPI_Win_create_dynamic(MPI_INFO_NULL, W, &window);
    MPI_Win_attach(window, plain, sizeof plain);
    MPI_Get_address(plain, &address);
    MPI_Allgather(&address, 1, MPI_AINT, places, 1, MPI_AINT, W);
    use_and_free(window, plain, places);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    a_long_message_comes_from_a_sender_that_is_away();
    windows_of_every_kind_work();
    return MPI_Finalize();
}
