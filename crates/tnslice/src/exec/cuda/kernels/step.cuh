// What every kernel starts with: the type of number, and loops over three strided arrays at once.
// Names in capitals that are not defined here come from module.rs.

typedef unsigned long long Offset;

#if IS_SINGLE
typedef float Real;
typedef float2 Complex;
#else
typedef double Real;
typedef double2 Complex;
#endif

#if PARTS == 1
typedef Real Number;

__device__ inline void multiply_add(Number &sum, Number a, Number b) { sum += a * b; }
#else
typedef Complex Number;

__device__ inline void multiply_add(Number &sum, Number a, Number b) {
    sum.x += a.x * b.x;
    sum.y += a.x * b.y;
    sum.x -= a.y * b.y;
    sum.y += a.y * b.x;
}
#endif

struct Offsets {
    Offset left, right, result;
};

struct Loop {
    unsigned size, reciprocal;
    Offsets strides;
};

// Some of a step's loops, from the fastest, and the product of their sizes.
struct Nest {
    unsigned first, end, turns;
};

// As in stream.rs.
struct Step {
    const Number *left, *right;
    Number *result;
    const Offset *left_shift, *right_shift;
    Nest nests[4];
    unsigned tiles_per_block;
    Loop loops[MOST_LOOPS];
};

__device__ inline const Number *shifted(const Number *array, const Offset *shift) {
    return shift ? array + *shift : array;
}

// The offsets at COUNT turns of a nest, each THREADS after the last. Turns past the end give those of the last turn.
template <int COUNT> __device__ inline void locate(const Step &step, Nest nest, unsigned first, Offsets *offsets) {
    unsigned turns[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        turns[i] = min(first + i * THREADS, nest.turns - 1);
        offsets[i] = Offsets{0, 0, 0};
    }
#pragma unroll 1
    for (unsigned number = nest.first; number < nest.end; number++) {
        const Loop loop = step.loops[number];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            // A GPU has no integer division. This quotient is at most 1 too small.
            unsigned quotient = __umulhi(turns[i], loop.reciprocal), value = turns[i] - quotient * loop.size;
            if (value >= loop.size) {
                quotient++;
                value -= loop.size;
            }
            turns[i] = quotient;
            offsets[i].left += value * loop.strides.left;
            offsets[i].right += value * loop.strides.right;
            offsets[i].result += value * loop.strides.result;
        }
    }
}

__device__ inline Offsets locate(const Step &step, Nest nest, unsigned turn) {
    Offsets offsets;
    locate<1>(step, nest, turn, &offsets);
    return offsets;
}
