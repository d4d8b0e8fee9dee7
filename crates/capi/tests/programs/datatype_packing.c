/* Packing, natively and as external32, and the counts that a status reports. */
#include "check.h"

int main(void) {
    short matrix[6] = {0x0102, 0, 0x0304, 0, 0x0506, 0}, back[6] = {0};
    char packed[8];
    int position = 1, count, one = 1;
    MPI_Aint external_position = 0, address;
    MPI_Count large_count;
    MPI_Datatype column, absolute;
    MPI_Status status, restored;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];

    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Type_vector(3, 1, 2, MPI_SHORT, &column);
    CHECK_FAILS(MPI_Pack(matrix, 1, column, packed, 8, &position, MPI_COMM_WORLD), MPI_ERR_TYPE);
    MPI_Type_commit(&column);
    CHECK_FAILS(MPI_Pack(NULL, 1, column, packed, 8, &position, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Pack(matrix, 1, column, packed, 6, &position, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    MPI_Pack(matrix, 1, column, packed, 8, &position, MPI_COMM_WORLD);
    CHECK_EQ(position, 7);

    MPI_Get_address(back, &address);
    MPI_Type_create_hindexed(1, &one, &address, column, &absolute);
    MPI_Type_commit(&absolute);
    position = 1;
    MPI_Unpack(packed, 7, &position, MPI_BOTTOM, 1, absolute, MPI_COMM_WORLD);
    CHECK(memcmp(matrix, back, sizeof back) == 0);

    CHECK_FAILS(MPI_Pack_external_size("native", 1, column, &address), MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Pack_external("external32", matrix, 1, column, packed, 8, &external_position);
    CHECK(external_position == 6 && memcmp(packed, "\1\2\3\4\5\6", 6) == 0);
    external_position = 2;
    MPI_Unpack_external("external32", packed, 6, &external_position, back, 2, MPI_SHORT);
    CHECK(back[0] == 0x0304 && back[1] == 0x0506);

    memset(&status, 0, sizeof status);
    MPI_Status_set_elements(&status, column, 4);
    MPI_Get_count(&status, column, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, column, &count);
    CHECK_EQ(count, 4);
    MPI_Status_set_elements_c(&status, MPI_SHORT, 3LL << 32);
    MPI_Status_set_tag(&status, 9);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, fortran);
    CHECK_EQ(fortran[MPI_F_TAG], 9);
    MPI_Status_f2c(fortran, &restored);
    MPI_Get_count(&restored, column, &count);
    MPI_Get_count_c(&restored, column, &large_count);
    CHECK(count == MPI_UNDEFINED && large_count == 1LL << 32);
    MPI_Test_cancelled(&restored, &count);
    CHECK(count);
    return MPI_Finalize();
}
