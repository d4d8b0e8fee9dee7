/* Every way of asking whether buffers may be on a GPU gives the answer that the host's files do. */
#include "check.h"
#include <mpi-ext.h>
#include <unistd.h>

static void check_kinds(MPI_Info info, int has_gpu) {
    char kinds[MPI_MAX_INFO_VAL];
    int length = sizeof kinds, is_set;
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &is_set);
    CHECK(is_set && !strcmp(kinds, has_gpu ? "mpi,system,cuda,cuda:device,cuda:managed,cuda:host" : "mpi,system"));
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    int has_gpu = !access("/dev/nvidiactl", F_OK) || !access("/proc/driver/nvidia", F_OK) || !access("/dev/dxg", F_OK);
    CHECK_EQ(MPIX_CUDA_AWARE_SUPPORT && MPIX_Query_cuda_support(), has_gpu);
    MPI_Init(&argc, &argv);
    int is_supported = -1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_supported);
    CHECK_EQ(is_supported, has_gpu);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported);
    CHECK(!is_supported && !MPIX_Query_hip_support() && !MPIX_Query_rocm_support() && !MPIX_Query_ze_support());

    MPI_Info info;
    MPI_Win window;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info), check_kinds(info, has_gpu);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_info(window, &info), check_kinds(info, has_gpu);
    MPI_Win_free(&window);

    return_errors();
    CHECK_FAILS(MPIX_GPU_query_support(7, &is_supported), MPI_ERR_ARG);
    return MPI_Finalize();
}
