/* MPI does not run between sessions.
 * ranks: 2
 * says: rankwire:, MPI_Type_size at, closed the last session
 */
#include "session.h"

int main(void) {
    int size;
    use_a_session("mpi://WORLD", "only");
    MPI_Type_size(MPI_INT, &size); /* HERE */
    return 0;
}
