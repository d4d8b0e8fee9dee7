/* A call that needs MPI running says so.
 * says: rankwire:, MPI_Type_size at, called before MPI_Init
 */
#include "check.h"

int main(void) {
    int size;
    MPI_Type_size(MPI_INT, &size); /* HERE */
    return 0;
}
