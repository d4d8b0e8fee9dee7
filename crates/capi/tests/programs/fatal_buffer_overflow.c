/* A buffered send must fit the attached buffer, even if it is short enough to leave at once.
 * says: MPI_Bsend, 900 bytes, attached buffer of 600
 */
#include "check.h"

int main(void) {
    static char attached[600], message[900];
    MPI_Init(NULL, NULL);
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Bsend(message, sizeof message, MPI_CHAR, (world_rank() + 1) % world_size(), 0, MPI_COMM_WORLD); /* HERE */
    return MPI_Finalize();
}
