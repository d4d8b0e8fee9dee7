/* How a case is timed and reported. The Rust example `pingpong` does likewise. */
#include <stdio.h>

enum { KIB = 1 << 10, MIB = 1 << 20, BATCHES = 7 };

/* The median over batches of about `seconds`. `time_batch` must give every process the same answer. With 0 seconds, as
 * in a test, it takes only two steps. */
static double seconds_a_step(double (*time_batch)(const void *context, long steps), const void *context, double seconds) {
    double sorted[BATCHES], taken = time_batch(context, 2);
    if (seconds <= 0) return taken / 2;
    long steps = 1;
    /* To a whole batch: where ranks share cores, one time slice could pass for the work of a shorter one. */
    while ((taken = time_batch(context, steps)) < seconds) steps *= 2;
    steps = 1 + (long)(steps * seconds / taken);
    for (int done = 0; done < BATCHES; done++) {
        int place = done;
        for (taken = time_batch(context, steps); place > 0 && sorted[place - 1] > taken; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = taken;
    }
    return sorted[BATCHES / 2] / steps;
}

static void report(const char *name, double seconds) {
    printf("%s\t%.5g\n", name, seconds * 1e6);
    fflush(stdout);
}
