/* Operations: each predefined one, pairs with padding, and a user's that outlives its handle and its datatype's. */
#include "check.h"

static void add_triples(void *input, void *inout, MPI_Count *length, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    CHECK_EQ(size, 3 * sizeof(int));
    for (MPI_Count i = 0; i < 3 * *length; i++) ((int *)inout)[i] += ((int *)input)[i];
}

static void predefined(void) {
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX,
                          MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    const int a = 12, b = 10, results[] = {a + b, a * b, b, a, a & b, a | b, a ^ b, a && b, a || b, !a != !b};
    for (int i = 0; i < 10; i++) {
        int result = b, commutes;
        MPI_Reduce_local(&a, &result, 1, MPI_INT, ops[i]), MPI_Op_commutative(ops[i], &commutes);
        CHECK_EQ(result, results[i]);
        CHECK(commutes);
        MPI_Count wide = b;
        MPI_Reduce_local(&(MPI_Count){a}, &wide, 1, MPI_COUNT, ops[i]);
        CHECK_EQ(wide, results[i]);
    }
    struct { double value; int rank; } best[2],
        mine[2] = {{world_rank() / 2, world_rank()}, {-world_rank(), world_rank()}};
    MPI_Allreduce(mine, best, 2, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(best[0].rank == (world_size() - 1) / 2 * 2 && best[1].rank == 0);
    MPI_Allreduce(mine, best, 2, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    CHECK(best[0].rank == 0 && best[1].rank == world_size() - 1 && best[1].value == 1 - world_size());
}

static void outliving(void) {
    int mine[3], sum[3], commutes, size = world_size();
    MPI_Datatype triple, successor;
    MPI_Op op;
    MPI_Request request;
    MPI_Type_contiguous(3, MPI_INT, &triple), MPI_Type_commit(&triple);
    MPI_Op_create_c(add_triples, 0, &op), MPI_Op_commutative(op, &commutes);
    MPI_Allreduce_init(mine, sum, 1, triple, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&triple), MPI_Op_free(&op), MPI_Type_contiguous(5, MPI_CHAR, &successor);
    CHECK(!commutes && op == MPI_OP_NULL);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 3; i++) mine[i] = world_rank() + round * i;
        MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < 3; i++) CHECK_EQ(sum[i], size * (size - 1) / 2 + size * round * i);
    }
    MPI_Request_free(&request);
}

typedef struct { double value; int count; } Padded;

/* Writes all of each element, padding included, as an assignment of a struct may. */
static void add_padded(void *input, void *inout, int *length, MPI_Datatype *type) {
    Padded *left = input, *right = inout;
    (void)type;
    for (int i = 0; i < *length; i++) {
        double value = left[i].value + right[i].value;
        int count = left[i].count + right[i].count;
        memset(&right[i], 0xff, sizeof(Padded));
        right[i].value = value, right[i].count = count;
    }
}

/* Alone, such an element is contiguous, but it is longer than the room that the library's packed copies have. */
static void one_padded_element(void) {
    int size = world_size();
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request request;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(double)}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT},
                           &type);
    MPI_Type_commit(&type);
    for (int round = 0; round < 4; round++) {
        Padded mine = {world_rank() + 0.5, 1}, sum;
        unsigned char *padding = (unsigned char *)(&sum.count + 1);
        memset(&sum, 0, sizeof sum);
        MPI_Op_create(add_padded, round / 2, &op);
        if (round % 2 == 0) MPI_Allreduce(&mine, &sum, 1, type, op, MPI_COMM_WORLD);
        else MPI_Iallreduce(&mine, &sum, 1, type, op, MPI_COMM_WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum.value == size * size / 2.0 && sum.count == size && *padding == 0);
        MPI_Op_free(&op);
    }
    MPI_Type_free(&type);
}

/* The terms cancel, so any difference in the order of additions shows. */
static void same_bits_everywhere(void) {
    enum { MOST = 4096 };
    static double terms[MOST], total[MOST], of_last_rank[MOST];
    for (int i = 0; i < MOST; i++) terms[i] = (1 - 2 * (world_rank() & 1)) * 3e14 / (i + 7) + 0.1 * (world_rank() + i);
    for (int count = 1; count <= MOST; count *= 8) {
        MPI_Allreduce(terms, total, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        memcpy(of_last_rank, total, sizeof total);
        MPI_Bcast(of_last_rank, count, MPI_DOUBLE, world_size() - 1, MPI_COMM_WORLD);
        CHECK(memcmp(of_last_rank, total, sizeof total) == 0);
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    predefined(), outliving(), one_padded_element(), same_bits_everywhere();
    return MPI_Finalize();
}
