/* Each kind of argument that another ABI spells differently, with nothing newer than MPI 3.1. */
#include "../../../capi/tests/programs/check.h"

#define W MPI_COMM_WORLD

static int rank, size;

static void special_ranks_and_statuses(void) {
    int data[5] = {0}, count, flag, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Status status, copy;
    MPI_Fint in_fortran[sizeof(MPI_Status) / sizeof(MPI_Fint)];
    MPI_Request request;
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 7, data, 5, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, W, &status);
    MPI_Status_c2f(&status, in_fortran), MPI_Status_f2c(in_fortran, &copy);
    MPI_Get_count(&copy, MPI_INT, &count), MPI_Test_cancelled(&copy, &flag);
    CHECK(copy.MPI_SOURCE == previous && copy.MPI_TAG == 7 && count == 1 && !flag && data[0] == previous);
    MPI_Barrier(W);

    status.MPI_ERROR = 12345;
    MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, W, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && status.MPI_ERROR == 12345);

    MPI_Irecv(data, 1, MPI_INT, previous, 8, W, &request), MPI_Cancel(&request), MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag && request == MPI_REQUEST_NULL);

    MPI_Count elements;
    MPI_Status_set_elements_x(&status, MPI_DOUBLE, 3LL << 32);
    MPI_Get_elements_x(&status, MPI_DOUBLE, &elements), MPI_Test_cancelled(&status, &flag);
    CHECK(elements == 3LL << 32 && flag);
}

/* More than fit the layer's stack, of every kind that the engine has. */
static void many_requests(void) {
    enum { EACH = 20 };
    MPI_Request requests[3 * EACH + 1];
    MPI_Status statuses[3 * EACH + 1];
    int got[EACH], sums[EACH], one = 1;
    for (int i = 0; i < EACH; i++) {
        MPI_Recv_init(&got[i], 1, MPI_INT, rank, i, W, &requests[i]);
        MPI_Isend(&size, 1, MPI_INT, rank, i, W, &requests[EACH + i]);
        MPI_Iallreduce(&one, &sums[i], 1, MPI_INT, MPI_SUM, W, &requests[2 * EACH + i]);
    }
    requests[3 * EACH] = MPI_REQUEST_NULL;
    for (int i = 0; i <= 3 * EACH; i++) CHECK(MPI_Request_f2c(MPI_Request_c2f(requests[i])) == requests[i]);
    MPI_Startall(EACH, requests);
    MPI_Waitall(3 * EACH + 1, requests, statuses);
    for (int i = 0; i < EACH; i++) {
        CHECK(got[i] == size && sums[i] == size && statuses[i].MPI_TAG == i);
        CHECK(requests[EACH + i] == MPI_REQUEST_NULL && requests[2 * EACH + i] == MPI_REQUEST_NULL);
        MPI_Request_free(&requests[i]);
    }
    CHECK(statuses[3 * EACH].MPI_SOURCE == MPI_ANY_SOURCE);
}

static void ignored_arguments_are_not_looked_at(void) {
    MPI_Datatype unset, *types = malloc(size * sizeof *types);
    int *all = calloc(3 * size, sizeof(int)), *ones = all + size, *places = ones + size;
    memset(&unset, 0x58, sizeof unset);
    MPI_Gather(&rank, 1, MPI_INT, all, 1, rank == 0 ? MPI_INT : unset, 0, W);
    CHECK(rank != 0 || all[size - 1] == size - 1);
    for (int i = 0; i < size; i++) all[i] = rank, ones[i] = 1, places[i] = i * sizeof(int), types[i] = MPI_INT;
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, all, ones, places, types, W);
    for (int i = 0; i < size; i++) CHECK_EQ(all[i], i);
    free(all), free(types);
}

/* The standard ABI's MPI_DISTRIBUTE_DFLT_DARG is 19. */
static void constants_inside_a_datatype(void) {
    int sizes[2] = {100, 4}, how[2] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, grid[2] = {2, 1};
    int blocks[2] = {19, MPI_DISTRIBUTE_DFLT_DARG}, integers[12], counts[3], combiner, bytes;
    MPI_Datatype type, element;
    MPI_Aint none;
    MPI_Type_create_darray(2, 0, 2, sizes, how, blocks, grid, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
    MPI_Type_size(type, &bytes), MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(bytes == 3 * 19 * 4 && combiner == MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, 12, 0, 1, integers, &none, &element);
    CHECK(!memcmp(&integers[5], how, sizeof how) && !memcmp(&integers[7], blocks, sizeof blocks));
    CHECK(integers[11] == MPI_ORDER_FORTRAN && element == MPI_CHAR);
    MPI_Datatype copy, original;
    MPI_Type_dup(MPI_CHAR, &copy), MPI_Type_get_contents(copy, 12, 0, 1, integers, &none, &original);
    CHECK(integers[0] == 2 && integers[11] == MPI_ORDER_FORTRAN && original == MPI_CHAR); /* It has none. */
    MPI_Type_free(&copy);
    MPI_Get_address(MPI_IN_PLACE, &none);
    CHECK(none == (MPI_Aint)MPI_IN_PLACE);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static MPI_Datatype pair;
static int handled, freed;

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == pair);
    for (int i = 0; i < 2 * *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void on_error(MPI_Comm *comm, int *code, ...) {
    CHECK(*comm == W);
    MPI_Error_class(*code, &handled);
}

static int on_query(void *state, MPI_Status *status) {
    status->MPI_SOURCE = MPI_PROC_NULL, status->MPI_TAG = *(int *)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int on_free(void *state) { return freed = *(int *)state, MPI_SUCCESS; }

static int on_cancel(void *state, int complete) { return MPI_SUCCESS; }

static void callbacks(void) {
    int sums[2] = {1, 2}, tag = 9, count;
    MPI_Op op;
    MPI_Type_contiguous(2, MPI_INT, &pair), MPI_Type_commit(&pair), MPI_Op_create(add_pairs, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, sums, 1, pair, op, W);
    CHECK(sums[0] == size && sums[1] == 2 * size);
    MPI_Op_free(&op), MPI_Type_free(&pair);

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler), MPI_Comm_set_errhandler(W, handler), MPI_Errhandler_free(&handler);
    CHECK_FAILS(MPI_Bcast(sums, 1, MPI_INT, size, W), MPI_ERR_ROOT);
    CHECK_EQ(handled, MPI_ERR_ROOT);

    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(on_query, on_free, on_cancel, &tag, &request);
    MPI_Grequest_complete(request), MPI_Wait(&request, &status), MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == 9 && count == 3 && freed == 9);
}

static void error_codes_and_attributes(void) {
    int class, code, length, flag, *value, key;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "mine");
    MPI_Error_string(code, text, &length);
    CHECK(length == 4 && !strcmp(text, "mine"));
    CHECK_FAILS(code, class);
    MPI_Comm_get_attr(W, MPI_LASTUSEDCODE, &value, &flag);
    CHECK(flag && *value >= class && class > MPI_ERR_LASTCODE);
    MPI_Comm_get_attr(W, MPI_IO, &value, &flag);
    CHECK(flag && *value == MPI_ANY_SOURCE);

    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(W, key, &size), MPI_Comm_dup(W, &copy), MPI_Comm_get_attr(copy, key, &value, &flag);
    CHECK(flag && value == &size);
    MPI_Comm_free(&copy), MPI_Comm_delete_attr(W, key), MPI_Comm_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

static void a_name_fits_the_programs_room(void) {
    char name[MPI_MAX_OBJECT_NAME + 1], longer[300] = {0};
    int length;
    memset(longer, 'x', sizeof longer - 1);
    name[MPI_MAX_OBJECT_NAME] = '!';
    MPI_Comm_set_name(MPI_COMM_SELF, longer), MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && strlen(name) == length && name[MPI_MAX_OBJECT_NAME] == '!');
}

static void windows_and_topologies(void) {
    int *memory, *flavor, flag, kind, period = 0, before, after, degrees[2];
    MPI_Win window;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, W, &memory, &window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
    CHECK(flag && *flavor == MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSTORE, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQ(*memory, (rank + size - 1) % size);
    MPI_Win_free(&window);

    MPI_Comm line, graph;
    MPI_Cart_create(W, 1, &size, &period, 0, &line), MPI_Topo_test(line, &kind), MPI_Cart_shift(line, 0, 1, &before, &after);
    CHECK(kind == MPI_CART && before == (rank > 0 ? rank - 1 : MPI_PROC_NULL));
    MPI_Dist_graph_create_adjacent(W, 1, &rank, MPI_UNWEIGHTED, 1, &rank, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &degrees[0], &degrees[1], &flag);
    CHECK(!flag);
    MPI_Comm_free(&line), MPI_Comm_free(&graph);
}

/* On the machine that `main` describes, each of six ranks shares less with rank 0 than the one before. */
static void open_mpis_own_split_types(void) {
#ifdef OPEN_MPI
    const int kinds[][2] = {
        {OMPI_COMM_TYPE_HWTHREAD, 1}, {OMPI_COMM_TYPE_CORE, 2}, {OMPI_COMM_TYPE_L1CACHE, 2}, {OMPI_COMM_TYPE_L2CACHE, 2},
        {OMPI_COMM_TYPE_L3CACHE, 3},  {OMPI_COMM_TYPE_NUMA, 4}, {OMPI_COMM_TYPE_SOCKET, 5},  {OMPI_COMM_TYPE_BOARD, 6},
        {OMPI_COMM_TYPE_HOST, 6},     {OMPI_COMM_TYPE_CU, 6},   {OMPI_COMM_TYPE_CLUSTER, 6},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        MPI_Comm part;
        int lowest;
        MPI_Comm_split_type(W, kinds[i][0], 0, MPI_INFO_NULL, &part);
        MPI_Allreduce(&rank, &lowest, 1, MPI_INT, MPI_MIN, part);
        CHECK_EQ(lowest == 0, rank % 6 < kinds[i][1]);
        MPI_Comm_free(&part);
    }
#endif
}

int main(int argc, char **argv) {
    int level;
    setenv("RANKWIRE_TEST_MACHINE", "2x2x2x2x2", 1), setenv("RANKWIRE_TEST_PROCESSORS", "0 16 1 2 4 8", 1);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    CHECK(level == MPI_THREAD_SERIALIZED || level == MPI_THREAD_MULTIPLE);
    rank = world_rank(), size = world_size();
    special_ranks_and_statuses();
    many_requests();
    ignored_arguments_are_not_looked_at();
    constants_inside_a_datatype();
    callbacks();
    error_codes_and_attributes();
    a_name_fits_the_programs_room();
    windows_and_topologies();
    open_mpis_own_split_types();
    return MPI_Finalize();
}
