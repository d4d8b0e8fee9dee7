/* MPICH's old C++ bindings stay the program's own, and call Rankwire.
 * ranks: 3 */
#include <mpi.h>

int main() {
    MPI::Init();
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    int one = 1, ranks = 0;
    comm.Allreduce(&one, &ranks, 1, MPI::INT, MPI::SUM);
    comm.Free();
    MPI::Finalize();
    return ranks != 3;
}
