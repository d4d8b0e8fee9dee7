/* A function that is not built links, and says its name.
 * says: MPI_Comm_join at, this function is not implemented
 */
#include "check.h"

int main(void) {
    MPI_Comm joined;
    MPI_Init(NULL, NULL);
    MPI_Comm_join(-1, &joined); /* HERE */
    return MPI_Finalize();
}
