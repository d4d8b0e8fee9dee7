/* What a program on two ranks does to its GPU between messages: it frees memory, overruns it, and resets the GPU. */
#include "gpu.h"
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MESSAGE = 1 << 20, ALLOCATION = 1 << 30 };

static char *exchange_in_new_memory(size_t bytes, char mark) {
    char *memory = allocate_as(ON_DEVICE, bytes), last;
    CUDA(cuMemsetD8_v2, memory, mark + world_rank(), MESSAGE);
    int other = !world_rank();
    MPI_Sendrecv(memory, MESSAGE, MPI_BYTE, other, 0, memory + MESSAGE, MESSAGE, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
    copy_anywhere(&last, memory + 2 * MESSAGE - 1, 1);
    CHECK_EQ(last, mark + other);
    return memory;
}

static size_t free_bytes(void) {
    size_t free, total;
    CUDA(cuMemGetInfo_v2, &free, &total, 0);
    return free;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    start_cuda();

    /* The driver gives the same address again, and the other rank must not read what was there before. */
    for (char mark = 1; mark < 20; mark += 2) free_as(ON_DEVICE, exchange_in_new_memory(2 * MESSAGE, mark));

    /* Freed memory comes back with no further call of MPI. If it does not, the test's time limit ends this. */
    MPI_Barrier(WORLD);
    size_t before = free_bytes();
    MPI_Barrier(WORLD);
    free_as(ON_DEVICE, exchange_in_new_memory(ALLOCATION, 30));
    while (free_bytes() + ALLOCATION / 2 < before) usleep(1000);

    /* Short sends do not wait for their receives. */
    char *memory = exchange_in_new_memory(2 * MESSAGE, 40), on_host[8];
    MPI_Send(memory, 4096, MPI_BYTE, !world_rank(), 0, WORLD);
    MPI_Recv(memory, 4096, MPI_BYTE, !world_rank(), 0, WORLD, MPI_STATUS_IGNORE);

    /* Each start sends what the memory has been set to since, though the driver sets it later. */
    char *pooled = allocate_as(POOLED, 64 * MESSAGE), last;
    MPI_Request send;
    MPI_Send_init(pooled + 64 * MESSAGE - 1, 1, MPI_BYTE, !world_rank(), 0, WORLD, &send);
    for (char mark = 1; mark < 5; mark++) {
        CUDA(cuMemsetD8_v2, pooled, mark, 64 * MESSAGE);
        MPI_Start(&send), MPI_Recv(&last, 1, MPI_BYTE, !world_rank(), 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_EQ(last, mark);
    }
    MPI_Request_free(&send), free_as(POOLED, pooled);

    return_errors();
    CHECK_FAILS(MPI_Send(memory + MESSAGE, MESSAGE + 1, MPI_BYTE, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Allreduce(memory, memory + 4, 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    MPI_Datatype mixed;
    MPI_Type_create_hindexed_block(2, 8, (MPI_Aint[]){(MPI_Aint)on_host, (MPI_Aint)memory}, MPI_BYTE, &mixed);
    MPI_Type_commit(&mixed);
    CHECK_FAILS(MPI_Send(MPI_BOTTOM, 1, mixed, 0, 0, WORLD), MPI_ERR_BUFFER);

    for (char mark = 50; mark < 54; mark += 2) {
        MPI_Barrier(WORLD);
        int gpu;
        CUDA(cuCtxGetDevice, &gpu, 0, 0);
        CUDA(cuDevicePrimaryCtxReset_v2, gpu, 0, 0);
        start_cuda();
        exchange_in_new_memory(2 * MESSAGE, mark);
    }
    return MPI_Finalize();
}
