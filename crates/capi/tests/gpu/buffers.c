/* Every call gives on a GPU's memory the bytes that it gives on the host's, gaps included.
 *
 * buffers [SEED [STEPS]]
 *
 * Each step runs twice from the same numbers: on the host, and then on new memory of kinds that each rank draws. */
#include "gpu.h"
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The first is drawn alike on all ranks. */
static uint64_t shared_state, own_state;
static int rank, size, next, previous, is_all_on_gpus, is_on_host;

static uint64_t draw(uint64_t *state, uint64_t below) {
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93;
    return (mixed ^ mixed >> 32) % below;
}
static int shared(int below) { return draw(&shared_state, below); }
static int own(int below) { return draw(&own_state, below); }

/* Each element of a buffer is `count` of `type`, and they lie `extent` apart. */
typedef struct {
    char *at, *memory;
    size_t bytes, extent;
    Kind kind;
    MPI_Datatype type;
    int count, is_derived;
} Buffer;

static Buffer buffers[4];
static char *expected[4];
static int used;

/* Small whole numbers, whose sums and products are exact in any order. */
static void fill_with_numbers(char *memory, size_t bytes, MPI_Datatype item) {
    int is_float = item == MPI_FLOAT || item == MPI_C_FLOAT_COMPLEX || item == MPI_FLOAT_INT;
    int is_double = item == MPI_DOUBLE || item == MPI_C_DOUBLE_COMPLEX;
    for (size_t at = 0; at + 8 <= bytes; at += 8) {
        uint64_t bits = draw(&own_state, UINT64_MAX);
        float floats[2] = {1 + bits % 3, -1.0 - bits / 3 % 2};
        double number = (bits & 4 ? 1.0 : -1.0) * (1 + bits % 3);
        bits = item == MPI_C_BOOL ? bits & 0x0101010101010101 : bits % 5 ? bits : 0;
        memcpy(memory + at, is_float ? (void *)floats : is_double ? (void *)&number : &bits, 8);
    }
}

/* Room for `parts` times `items` of `item`, with gaps if `may_have_gaps` and chance will have it. */
static Buffer *buffer(int items, int parts, MPI_Datatype item, int may_have_gaps) {
    Buffer *made = &buffers[used++];
    MPI_Aint lower, width;
    MPI_Type_get_extent(item, &lower, &width);
    *made = (Buffer){.type = item, .count = items, .extent = items * width};
    int shape = may_have_gaps && items > 3 ? own(5) : 0, block = items % 2 ? 1 : items % 8 ? 2 : 8;
    if (shape > 2) {
        MPI_Datatype rows, both;
        MPI_Type_vector(items / block - (shape == 4), block, block + 1 + own(3), item, &rows);
        MPI_Type_get_extent(rows, &lower, (MPI_Aint *)&made->extent);
        /* One more block, which comes first in memory and last in the message. */
        MPI_Type_create_struct(1 + (shape == 4), (int[]){1, block}, (MPI_Aint[]){(block + 1) * width, 0},
                               (MPI_Datatype[]){rows, item}, &both);
        made->extent += (block + 1) * width;
        MPI_Type_create_resized(both, 0, made->extent, &made->type);
        MPI_Type_commit(&made->type), MPI_Type_free(&rows), MPI_Type_free(&both);
        made->count = made->is_derived = 1;
    }
    size_t skew = 16 * own(3) + (own(8) ? 0 : 1);
    Kind kind = (Kind[]){ON_DEVICE, ON_DEVICE, ON_DEVICE, ON_DEVICE, MANAGED, POOLED, ON_HOST, PINNED}[own(8)];
    made->kind = is_on_host ? ON_HOST : is_all_on_gpus ? ON_DEVICE : kind;
    made->bytes = (skew + parts * made->extent + 64) / 8 * 8;
    char *contents = calloc(made->bytes, 1);
    fill_with_numbers(contents + skew, made->bytes - skew, item);
    made->memory = is_on_host ? contents : allocate_as(made->kind, made->bytes), made->at = made->memory + skew;
    if (!is_on_host) copy_anywhere(made->memory, contents, made->bytes), free(contents);
    return made;
}

#define DATA(buffer) (buffer)->at, (buffer)->count, (buffer)->type

/* On both sides of every length at which the way changes. */
static int shared_items(int width) {
    static const int lengths[] = {8, 1000, 8 << 10, 32 << 10, 64 << 10, 300000, 512 << 10, 1 << 20, 3 << 20};
    return lengths[shared(COUNT(lengths))] / width + shared(3) * shared(9);
}

static void messages(void) {
    int items = shared_items(4), how = shared(7), target = shared(6) ? next : rank;
    int source = target == rank ? rank : previous, is_cut = !shared(8);
    Buffer *out = buffer(items, 1, MPI_INT, 1), *in = buffer(is_cut ? items / 2 : items + 8 * own(2), 1, MPI_INT, 1);
    MPI_Request requests[2];
    if (is_cut) {
        CHECK_FAILS(MPI_Sendrecv(DATA(out), target, 0, DATA(in), source, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    } else if (how == 0) {
        CHECK_EQ(MPI_Sendrecv(DATA(out), target, 0, DATA(in), source, 0, WORLD, MPI_STATUS_IGNORE), 0);
    } else if (how == 1) {
        CHECK_EQ(MPI_Sendrecv_replace(DATA(out), target, 0, source, 0, WORLD, MPI_STATUS_IGNORE), 0);
    } else if (how == 2) {
        MPI_Recv_init(DATA(in), source, 0, WORLD, requests), MPI_Send_init(DATA(out), target, 0, WORLD, requests + 1);
        for (int round = 0; round < 2; round++) MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(requests), MPI_Request_free(requests + 1);
    } else if (how == 3) {
        MPI_Message message;
        MPI_Issend(DATA(out), target, 0, WORLD, requests);
        MPI_Mprobe(source, 0, WORLD, &message, MPI_STATUS_IGNORE);
        CHECK_EQ(MPI_Mrecv(DATA(in), &message, MPI_STATUS_IGNORE) || MPI_Wait(requests, MPI_STATUS_IGNORE), 0);
    } else {
        MPI_Irecv(DATA(in), source, 0, WORLD, requests);
        CHECK_EQ((how == 4 ? MPI_Send : how == 5 ? MPI_Ssend : MPI_Bsend)(DATA(out), target, 0, WORLD), 0);
        CHECK_EQ(MPI_Wait(requests, MPI_STATUS_IGNORE), 0);
    }
}

static void movement(void) {
    int items = shared_items(2 * size), root = shared(size), how = shared(7);
    Buffer *out = buffer(items, size, MPI_SHORT, 1), *in = buffer(items, size, MPI_SHORT, 1);
    int out_counts[size], out_places[size], in_counts[size], in_places[size];
    for (int peer = 0; peer < size; peer++) {
        out_counts[peer] = out->count, out_places[peer] = (size - 1 - peer) * out->count;
        in_counts[peer] = in->count, in_places[peer] = peer * in->count;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_EQ(how == 0   ? MPI_Bcast(DATA(in), root, WORLD)
             : how == 1 ? MPI_Gather(DATA(out), DATA(in), root, WORLD)
             : how == 2 ? MPI_Iscatter(DATA(out), DATA(in), root, WORLD, &request)
             : how == 3 ? MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, DATA(in), WORLD)
             : how == 4 ? MPI_Alltoall(DATA(out), DATA(in), WORLD)
             : how == 5 ? MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, DATA(in), WORLD)
                        : MPI_Alltoallv(out->at, out_counts, out_places, out->type, in->at, in_counts, in_places,
                                        in->type, WORLD),
             0);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), 0);
}

/* It is called on the host's memory, and is not commutative. */
static void keep_left_bits(void *left, void *right, int *count, MPI_Datatype *type) {
    int width;
    MPI_Type_size(*type, &width);
    for (long at = 0; at < (long)*count * width; at++) ((char *)right)[at] = (((char *)left)[at] & 15) | (((char *)right)[at] & ~15);
}

static void reduce_with(MPI_Op op, MPI_Datatype item, int how, int longest) {
    int width, root = shared(size), is_in_place = !shared(3);
    MPI_Type_size(item, &width);
    int items = shared_items(width) % longest, parts = how == 3 ? size : 1;
    Buffer *out = buffer(items, parts, item, 0), *in = buffer(items, parts, item, 0);
    void *from = is_in_place ? MPI_IN_PLACE : out->at;
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_EQ(how == 0   ? MPI_Reduce_local(out->at, DATA(in), op)
             : how == 1 ? MPI_Allreduce(from, DATA(in), op, WORLD)
             : how == 2 ? MPI_Reduce(rank == root ? from : out->at, DATA(in), op, root, WORLD)
             : how == 3 ? MPI_Reduce_scatter_block(out->at, DATA(in), op, WORLD)
             : how == 4 ? MPI_Scan(from, DATA(in), op, WORLD)
             : how == 5 ? MPI_Exscan(from, DATA(in), op, WORLD)
             : how == 6 ? MPI_Iallreduce(from, DATA(in), op, WORLD, &request)
                        : MPI_Allreduce_init(from, DATA(in), op, WORLD, MPI_INFO_NULL, &request) || MPI_Start(&request),
             0);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), 0);
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
}

static void reductions(void) {
    MPI_Op user;
    MPI_Op_create(keep_left_bits, 0, &user);
    MPI_Op ops[] = {MPI_SUM, MPI_SUM, MPI_MAX, MPI_BXOR, MPI_MINLOC, MPI_SUM, user};
    MPI_Datatype items[] = {MPI_INT, MPI_DOUBLE, MPI_FLOAT, MPI_BYTE, MPI_2INT, MPI_C_FLOAT_COMPLEX, MPI_INT};
    int which = shared(COUNT(ops));
    reduce_with(ops[which], items[which], shared(8), INT32_MAX);
    MPI_Op_free(&user);
}

static int kernel;
static void one_kernel(void) {
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    MPI_Datatype integers[] = {MPI_INT8_T,  MPI_INT16_T,  MPI_INT32_T,  MPI_INT64_T,
                               MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
    MPI_Datatype others[] = {MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
    if (kernel < 80) reduce_with(ops[kernel / 8], integers[kernel % 8], 0, 5000);
    else if (kernel < 88) reduce_with(ops[kernel / 4 % 2], others[kernel % 4], 0, 5000);
    else reduce_with(ops[2 + kernel / 2 % 2], others[kernel % 2], 0, 5000);
}
enum { KERNELS = 92 };

static void packing(void) {
    int items = shared_items(4), position = 4;
    Buffer *from = buffer(items, 1, MPI_INT, 1), *packed = buffer(items + 1, 1, MPI_INT, 0);
    Buffer *into = buffer(items, 1, MPI_INT, 1);
    if (shared(2)) {
        CHECK_EQ(MPI_Pack(DATA(from), packed->at, 4 * items + 4, &position, WORLD), 0);
        CHECK_EQ(MPI_Unpack(packed->at, position, &(int){4}, DATA(into), WORLD), 0);
    } else {
        CHECK_EQ(MPI_Pack_external("external32", DATA(from), packed->at, 4 * items, &(MPI_Aint){0}), 0);
        CHECK_EQ(MPI_Unpack_external("external32", packed->at, 4 * items, &(MPI_Aint){0}, DATA(into)), 0);
    }
}

static void two_allocations(void) {
    int items = shared_items(4), was_all_on_gpus = is_all_on_gpus;
    is_all_on_gpus = 1;
    Buffer *first = buffer(items, 1, MPI_INT, 0), *second = buffer(3, 1, MPI_INT, 0);
    is_all_on_gpus = was_all_on_gpus;
    Buffer *in = buffer(items + 3, 1, MPI_INT, 1);
    MPI_Datatype both;
    MPI_Type_create_hindexed(2, (int[]){items, 3}, (MPI_Aint[]){(MPI_Aint)first->at, (MPI_Aint)second->at}, MPI_INT, &both);
    MPI_Type_commit(&both);
    CHECK_EQ(MPI_Sendrecv(MPI_BOTTOM, 1, both, next, 0, DATA(in), previous, 0, WORLD, MPI_STATUS_IGNORE), 0);
    MPI_Type_free(&both);
}

static void windows(void) {
    int items = shared_items(4), is_dynamic = shared(2), is_strided = shared(2), target = shared(4) ? next : rank;
    Buffer *exposed = buffer(2 * items + 2, 1, MPI_INT, 0), *out = buffer(items, 1, MPI_INT, 1);
    Buffer *in = buffer(items, 1, MPI_INT, 1), *old = buffer(2, 1, MPI_INT, 0);
    MPI_Aint bases[size], base = is_dynamic ? (MPI_Aint)exposed->at : 0;
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, WORLD);
    MPI_Win window;
    if (is_dynamic) MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window), MPI_Win_attach(window, exposed->at, exposed->extent);
    else MPI_Win_create(exposed->at, exposed->extent, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Datatype there;
    MPI_Type_vector(items, 1, 1 + is_strided, MPI_INT, &there), MPI_Type_commit(&there);
    /* A window's memory is ready once the program's copies to it are. */
    CUDA(cuCtxSynchronize, 0, 0, 0);
    MPI_Win_fence(0, window);
    MPI_Put(DATA(out), target, bases[target], 1, there, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(DATA(in), target, bases[target], 1, there, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Get(DATA(in), target, bases[target], 1, there, window);
    MPI_Fetch_and_op(out->at, old->at, MPI_INT, target, bases[target] + 8 * items, MPI_SUM, window);
    MPI_Compare_and_swap(out->at, out->at + 4, old->at + 4, MPI_INT, target, bases[target] + 8 * items + 4, window);
    MPI_Win_unlock(target, window);
    MPI_Win_free(&window), MPI_Type_free(&there);
}

static char file_name[64];
static void files(void) {
    int items = shared_items(4), is_collective = shared(2);
    Buffer *out = buffer(items, 1, MPI_INT, 1), *in = buffer(items, 1, MPI_INT, 1);
    MPI_File file;
    CHECK_EQ(MPI_File_open(WORLD, file_name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), 0);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, items < 5000 && shared(2) ? 12 : 4, &spaced), MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, shared(3) ? "native" : "external32", MPI_INFO_NULL);
    CHECK_EQ((is_collective ? MPI_File_write_at_all : MPI_File_write_at)(file, rank * items, DATA(out), MPI_STATUS_IGNORE), 0);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    CHECK_EQ((is_collective ? MPI_File_read_at_all : MPI_File_read_at)(file, next * items, DATA(in), MPI_STATUS_IGNORE), 0);
    MPI_File_close(&file), MPI_Type_free(&spaced);
}

static void compare_with_host(void (*step)(void), const char *name, int number) {
    uint64_t shared_before = shared_state, own_before = own_state;
    for (is_on_host = 1; is_on_host >= 0; is_on_host--) {
        shared_state = shared_before, own_state = own_before, used = 0;
        is_all_on_gpus = shared(2) || step == one_kernel;
        step();
        for (int index = 0; index < used; index++) {
            Buffer *checked = &buffers[index];
            if (checked->is_derived) MPI_Type_free(&checked->type);
            if (is_on_host) {
                expected[index] = checked->memory;
                continue;
            }
            char *found = malloc(checked->bytes);
            copy_anywhere(found, checked->memory, checked->bytes);
            for (size_t at = 0; at < checked->bytes; at++) {
                if (found[at] == expected[index][at]) continue;
                fprintf(stderr, "rank %d, %s %d: byte %zu of %zu differs in buffer %d, of kind %d\n", rank, name, number,
                        at, checked->bytes, index, checked->kind);
                exit(1);
            }
            free(found), free(expected[index]), free_as(checked->kind, checked->memory);
        }
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    shared_state = argc > 1 ? atoi(argv[1]) : 1, own_state = shared_state + ((rank + 1ull) << 32);
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, WORLD);
    sprintf(file_name, "/tmp/rankwire-gpu-test-%d", process);
    start_cuda();
    CHECK(MPIX_Query_cuda_support());
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);

#define STEP(function) {function, #function}
    struct { void (*run)(void); const char *name; } steps[] = {
        STEP(messages), STEP(messages), STEP(messages), STEP(movement), STEP(movement), STEP(reductions),
        STEP(reductions), STEP(reductions), STEP(packing), STEP(two_allocations), STEP(windows), STEP(files)};
    for (int number = 0; number < (argc > 2 ? atoi(argv[2]) : 300); number++) {
        compare_with_host(steps[number % COUNT(steps)].run, steps[number % COUNT(steps)].name, number);
    }
    for (kernel = 0; kernel < KERNELS && size == 1; kernel++) compare_with_host(one_kernel, "kernel", kernel);
    return MPI_Finalize();
}
