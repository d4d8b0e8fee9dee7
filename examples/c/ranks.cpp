// Gathers the ranks' numbers into a vector.
#include <mpi.h>

#include <iostream>
#include <vector>

int main() {
    int rank, size;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::vector<int> ranks(size);
    MPI_Gather(&rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) std::cout << "the last of " << size << " ranks is " << ranks.back() << "\n";
    return MPI_Finalize();
}
