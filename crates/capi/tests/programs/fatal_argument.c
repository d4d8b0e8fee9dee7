/* By default an error ends the job, naming the call and the value at fault.
 * says: rankwire: rank, MPI_Type_vector at, blocklength is -2
 */
#include "check.h"

int main(void) {
    MPI_Datatype type;
    MPI_Init(NULL, NULL);
    MPI_Type_vector(1, -2, 1, MPI_INT, &type); /* HERE */
    return MPI_Finalize();
}
