/* Reductions on Fortran's types. Half and quadruple precision are compared with the C compiler's, bit for bit. */
#include "check.h"

#include <stdint.h>

#define WORLD MPI_COMM_WORLD

enum { COUNT = 2000 };

static void randomize(void *memory, size_t size) {
    for (size_t byte = 0; byte < size; byte++) ((unsigned char *)memory)[byte] = (unsigned char)(rand() >> 8);
}

/* Which NaN results is the only freedom. */
#define SAME(found, expected) ((found) != (found) ? (expected) != (expected) : !memcmp(&(found), &(expected), sizeof(found)))

/* Every other pair is close, so that sums round and cancel. Each step is stored, so that it is rounded by itself. */
#define COMPARE(T, real_type, complex_type) \
    do { \
        static T left[COUNT], right[COUNT], found[COUNT]; \
        MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}; \
        randomize(left, sizeof left), randomize(right, sizeof right); \
        for (int i = 0; i < COUNT; i += 2) right[i] = (T)(left[i] / (T)(i % 14 - 7)); \
        for (int op = 0; op < 4; op++) { \
            memcpy(found, right, sizeof found), MPI_Reduce_local(left, found, COUNT, real_type, ops[op]); \
            for (int i = 0; i < COUNT; i++) { \
                T a = left[i], b = right[i], expected[] = {a + b, a * b, a < b ? a : b, a > b ? a : b}; \
                CHECK(SAME(found[i], expected[op])); \
            } \
        } \
        for (int op = 0; op < 2; op++) { \
            memcpy(found, right, sizeof found), MPI_Reduce_local(left, found, COUNT / 2, complex_type, ops[op]); \
            for (int i = 0; i < COUNT; i += 2) { \
                T a = left[i], b = left[i + 1], c = right[i], d = right[i + 1]; \
                volatile T ac = a * c, bd = b * d, ad = a * d, bc = b * c; \
                T real[] = {a + c, ac - bd}, imaginary[] = {b + d, ad + bc}; \
                CHECK(SAME(found[i], real[op]) && SAME(found[i + 1], imaginary[op])); \
            } \
        } \
    } while (0)

#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

static void quads_between_ranks(void) {
    /* Beyond a long double's 64 bits. */
    quad step = (quad)1 / (1LL << 50) / (1LL << 50), own = 1 + step, sum, *shared, back;
    unsigned char external[16], expected[16] = {0x3f, 0xff, [14] = 0x10};
    MPI_Aint position = 0;
    MPI_Win win;
    MPI_Allreduce(&own, &sum, 1, MPI_REAL16, MPI_SUM, WORLD);
    CHECK(sum == own * world_size());

    MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, WORLD, &shared, &win);
    memset(shared, 0, sizeof own), MPI_Win_fence(0, win);
    MPI_Accumulate(&own, 1, MPI_REAL16, 0, 0, 1, MPI_REAL16, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(world_rank() != 0 || !memcmp(shared, &sum, sizeof sum));
    MPI_Win_free(&win);

    MPI_Pack_external("external32", &own, 1, MPI_REAL16, external, 16, &position), position = 0;
    MPI_Unpack_external("external32", external, 16, &position, &back, 1, MPI_REAL16);
    CHECK(!memcmp(external, expected, 16) && back == own);
}

static int reduced(int left, int right, MPI_Datatype type, MPI_Op op) {
    MPI_Reduce_local(&left, &right, 1, type, op);
    return right;
}

int main(void) {
    char letter, last;
    MPI_Init(NULL, NULL);
    COMPARE(quad, MPI_REAL16, MPI_COMPLEX32);
#if __LDBL_MANT_DIG__ == 113
    COMPARE(long double, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX);
#endif
#ifdef __FLT16_MAX__
    __extension__ typedef _Float16 half;
    COMPARE(half, MPI_REAL2, MPI_COMPLEX4);
#endif
    quads_between_ranks();

    /* gfortran's .TRUE. is 1, and Intel's is -1. */
    for (int truth = -1; truth <= 1; truth += 2) {
        for (int a = 0; a < 2; a++) {
            for (int b = 0; b < 2; b++) {
                CHECK_EQ(reduced(a * truth, b * truth, MPI_LOGICAL, MPI_LAND), (a & b) * truth);
                CHECK_EQ(reduced(a * truth, b * truth, MPI_LOGICAL, MPI_LOR), (a | b) * truth);
                CHECK_EQ(reduced(a * truth, b * truth, MPI_LOGICAL4, MPI_LXOR), (a ^ b) * truth);
            }
        }
    }

    CHECK_EQ(reduced(2, 4, MPI_INTEGER, MPI_LAND), 1);
    letter = (char)('a' + world_rank() % 2), MPI_Allreduce(&letter, &last, 1, MPI_CHARACTER, MPI_MAX, WORLD);
    CHECK_EQ(last, world_size() > 1 ? 'b' : 'a');
    return MPI_Finalize();
}
