/* Start and end, versions, time, memory, and handles as integers. */
#include "check.h"

static void check_phase(int initialized, int finalized) {
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
}

int main(int argc, char **argv) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING], *memory;
    int major, minor, length, flag, level;
    double start;
    MPI_Aint first, last;
    MPI_Info info;
    MPI_Fint stale;

    check_phase(0, 0);
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == 1 && minor == 0);
    MPI_Get_library_version(text, &length);
    CHECK(strncmp(text, "Rankwire ", 9) == 0 && length == (int)strlen(text));

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    CHECK_EQ(level, MPI_THREAD_FUNNELED);
    return_errors();
    check_phase(1, 0);
    CHECK_FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    MPI_Is_thread_main(&flag);
    CHECK(flag);
    MPI_Get_processor_name(text, &length);
    CHECK(length > 0 && length == (int)strlen(text));
    start = MPI_Wtime();
    CHECK(MPI_Wtime() >= start && MPI_Wtick() > 0);
    CHECK_EQ(MPI_Pcontrol(1, "ignored", 2.0), MPI_SUCCESS);

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4096");
    MPI_Alloc_mem(100, info, &memory);
    MPI_Get_address(memory, &first);
    MPI_Address(memory + 99, &last);
    CHECK(first % 4096 == 0 && MPI_Aint_diff(last, first) == 99 && MPI_Aint_add(first, 99) == last);
    CHECK_EQ(MPI_Free_mem(memory), MPI_SUCCESS);
    CHECK_FAILS(MPI_Free_mem(memory), MPI_ERR_BASE);
    CHECK_FAILS(MPI_Alloc_mem(INTPTR_MAX, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);

    CHECK_EQ(MPI_Comm_toint(MPI_COMM_WORLD), 0x101);
    CHECK(MPI_Type_f2c(0x209) == MPI_INT);
    stale = MPI_Info_c2f(info);
    MPI_Info_free(&info);
    CHECK_FAILS(MPI_Info_get_nkeys(MPI_Info_f2c(stale), &length), MPI_ERR_INFO);
    MPI_Info_create(&info);
    CHECK(MPI_Info_fromint(MPI_Info_toint(info)) == info);

    MPI_Finalize();
    check_phase(1, 1);
    return 0;
}
