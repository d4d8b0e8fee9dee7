/* MPI_LB and MPI_UB set one bound each, in every type that is built from them. */
#include "check.h"

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Aint first_at, MPI_Datatype second, MPI_Aint second_at) {
    int lengths[] = {1, 1};
    MPI_Aint offsets[] = {first_at, second_at};
    MPI_Datatype fields[] = {first, second}, type;
    MPI_Type_create_struct(2, lengths, offsets, fields, &type);
    return type;
}

static int has(MPI_Datatype type, int size, MPI_Aint lower, MPI_Aint upper) {
    int found_size;
    MPI_Aint found_lower, extent;
    MPI_Type_size(type, &found_size);
    MPI_Type_get_extent(type, &found_lower, &extent);
    return found_size == size && found_lower == lower && found_lower + extent == upper;
}

int main(void) {
    int values[] = {1, 2, 3, 4, 5, 6}, received[3], integers[3], count;
    double complexes[] = {1, 2, 3, 4}, copies[4];
    MPI_Aint addresses[2];
    MPI_Datatype spaced, both, type, fields[2];
    MPI_Status status;

    MPI_Init(NULL, NULL);
    CHECK(has(MPI_LB, 0, 0, 0) && has(MPI_UB, 0, 0, 0));
    CHECK(has(pair_of(MPI_INT, 4, MPI_UB, 9), 4, 4, 9));
    CHECK(has(pair_of(MPI_LB, -3, MPI_INT, 0), 4, -3, 5));

    spaced = pair_of(MPI_INT, 0, MPI_UB, 8);
    CHECK(has(pair_of(spaced, 0, MPI_INT, 100), 8, 0, 8));
    CHECK(has(pair_of(spaced, 0, MPI_INT, -100), 8, -100, 8));
    CHECK(has(pair_of(spaced, 0, MPI_UB, 6), 4, 0, 8));
    both = pair_of(MPI_LB, -3, spaced, 0);
    MPI_Type_vector(3, 4, -5, both, &type);
    CHECK(has(type, 48, -113, 41));
    MPI_Type_create_resized(both, 1, 2, &type);
    CHECK(has(type, 4, 1, 3));

    MPI_Type_get_contents(spaced, 3, 2, 2, integers, addresses, fields);
    CHECK(fields[0] == MPI_INT && fields[1] == MPI_UB && addresses[1] == 8);
    MPI_Type_commit(&spaced);
    MPI_Sendrecv(values, 3, spaced, 0, 0, received, 3, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_elements(&status, spaced, &count);
    CHECK(count == 3 && received[0] == 1 && received[1] == 3 && received[2] == 5);

    CHECK(has(MPI_2COMPLEX, 16, 0, 16) && has(pair_of(MPI_2COMPLEX, 0, MPI_CHAR, 16), 17, 0, 20));
    MPI_Sendrecv(complexes, 1, MPI_2DOUBLE_COMPLEX, 0, 0, copies, 2, MPI_DOUBLE_COMPLEX, 0, 0, MPI_COMM_SELF, &status);
    CHECK(memcmp(complexes, copies, sizeof copies) == 0);
    return MPI_Finalize();
}
