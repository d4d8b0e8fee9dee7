/* A Fortran binding may describe its compiler once. A description that the library cannot honour is refused. */
#include "check.h"

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[16];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found && !strcmp(value, expected);
}

int main(void) {
    int zero = 0, one = 1, minus_one = -1, truth, falsehood, is_set, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Info given, known;
    MPI_Init(NULL, NULL), return_errors();

    MPI_Info_create(&given), MPI_Info_set(given, "mpi_integer_size", "8");
    CHECK_FAILS(MPI_Abi_set_fortran_info(given), MPI_ERR_INFO_VALUE);
    MPI_Error_string(MPI_ERR_INFO_VALUE, text, &length);
    CHECK(strstr(text, "mpi_integer_size is \"8\", but MPI_INTEGER has 4 bytes"));
    MPI_Info_set(given, "mpi_integer_size", "4   "), MPI_Info_set(given, "mpi_real2_supported", "perhaps");
    CHECK_FAILS(MPI_Abi_set_fortran_info(given), MPI_ERR_INFO_VALUE);
    MPI_Abi_get_fortran_info(&known);
    CHECK(known == MPI_INFO_NULL);

    MPI_Info_set(given, "mpi_real2_supported", "false");
    CHECK_EQ(MPI_Abi_set_fortran_info(given), MPI_SUCCESS);
    CHECK_FAILS(MPI_Abi_set_fortran_info(given), MPI_ERR_ABI);
    MPI_Abi_get_fortran_info(&known);
    CHECK(has(known, "mpi_integer_size", "4") && has(known, "mpi_double_precision_size", "8"));
    CHECK(has(known, "mpi_real2_supported", "false") && has(known, "mpi_real16_supported", "true"));
    MPI_Info_free(&given), MPI_Info_free(&known);

    CHECK_FAILS(MPI_Abi_set_fortran_booleans(sizeof(int), &minus_one, &one), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Abi_set_fortran_booleans(sizeof(int), &zero, &zero), MPI_ERR_ARG);
    MPI_Abi_get_fortran_booleans(sizeof(int), &truth, &falsehood, &is_set);
    CHECK(!is_set);
    CHECK_EQ(MPI_Abi_set_fortran_booleans(sizeof(int), &minus_one, &zero), MPI_SUCCESS);
    CHECK_FAILS(MPI_Abi_set_fortran_booleans(sizeof(int), &minus_one, &zero), MPI_ERR_ABI);
    MPI_Abi_get_fortran_booleans(sizeof(int), &truth, &falsehood, &is_set);
    CHECK(is_set && truth == -1 && falsehood == 0);
    return MPI_Finalize();
}
