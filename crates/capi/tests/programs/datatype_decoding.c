/* A datatype gives back its constructor's arguments, sorted as the constructor's form requires. */
#include "check.h"

static int integers[16];
static MPI_Aint addresses[4];
static MPI_Count large[8];
static MPI_Datatype types[2];

static void decode(MPI_Datatype type, int combiner, int integer_count, int address_count, int large_count) {
    MPI_Count counts[4];
    int found;
    MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &found);
    CHECK_EQ(found, combiner);
    CHECK(counts[0] == integer_count && counts[1] == address_count && counts[2] == large_count);
    CHECK_EQ(MPI_Type_get_contents_c(type, 16, 4, 8, 2, integers, addresses, large, types), MPI_SUCCESS);
}

int main(void) {
    int lengths[] = {1, 2}, distribution = MPI_DISTRIBUTE_CYCLIC, block = MPI_DISTRIBUTE_DFLT_DARG, grid = 2, size;
    int darray_integers[] = {2, 1, 1, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG, 2, MPI_ORDER_C};
    MPI_Aint offsets[] = {-8, 16};
    MPI_Count huge = 1LL << 40, large_size;
    MPI_Datatype parts[2], type, again;

    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &parts[0]);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(again == parts[0]);
    CHECK_FAILS(MPI_Type_free(&again), MPI_ERR_TYPE);
    decode(parts[0], MPI_COMBINER_F90_REAL, 2, 0, 0);
    CHECK(integers[0] == 10 && integers[1] == MPI_UNDEFINED);

    MPI_Type_create_hvector_c(huge, 1, -4, MPI_SHORT, &parts[1]);
    MPI_Type_size(parts[1], &size);
    MPI_Type_size_c(parts[1], &large_size);
    CHECK(size == MPI_UNDEFINED && large_size == 2 * huge);
    CHECK_FAILS(MPI_Type_get_envelope(parts[1], &size, &size, &size, &size), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Type_contiguous_c(huge, parts[1], &type), MPI_ERR_ARG);

    MPI_Type_struct(2, lengths, offsets, parts, &type);
    again = parts[1];
    MPI_Type_free(&parts[1]);
    CHECK_FAILS(MPI_Type_size(again, &size), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Type_get_contents(type, 2, 2, 2, integers, addresses, types), MPI_ERR_ARG);
    decode(type, MPI_COMBINER_STRUCT, 3, 2, 0);
    CHECK(integers[0] == 2 && integers[2] == 2 && addresses[0] == -8 && types[0] == parts[0]);
    decode(types[1], MPI_COMBINER_HVECTOR, 0, 0, 3);
    CHECK(large[0] == huge && large[1] == 1 && large[2] == -4 && types[0] == MPI_SHORT);

    MPI_Type_create_darray_c(2, 1, 1, &huge, &distribution, &block, &grid, MPI_ORDER_C, MPI_INT, &type);
    decode(type, MPI_COMBINER_DARRAY, 7, 0, 1);
    CHECK(memcmp(integers, darray_integers, sizeof darray_integers) == 0 && large[0] == huge);

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_INT, MPI_DOUBLE, &type);
    CHECK(type == MPI_DATATYPE_NULL);
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    CHECK(type == MPI_REAL8);
    return MPI_Finalize();
}
