/* A sender that runs ahead is held back, so that 200 MB of messages never pile up at the receiver.
 * ranks: 2
 */
#include "check.h"

#include <sys/resource.h>

enum { MESSAGES = 100000, WORDS = 256, ALLOWED_KIB = 64 * 1024 };

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(void) {
    MPI_Init(NULL, NULL);
    long message[WORDS] = {0}, at_start = peak_kib();
    if (world_rank() == 0) {
        for (; message[0] < MESSAGES; message[0]++) MPI_Send(message, WORDS, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    } else {
        int found;
        double start = MPI_Wtime();
        while (MPI_Wtime() - start < 0.7) MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        for (long number = 0; number < MESSAGES; number++) {
            MPI_Recv(message, WORDS, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(message[0], number);
        }
    }
    CHECK(peak_kib() - at_start < ALLOWED_KIB);
    return MPI_Finalize();
}
