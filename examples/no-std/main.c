/* Calls the library: cc main.c target/debug/libexample_no_std.a */
#include <string.h>

void carry_alternate_bytes(const char bytes[6], char arrived[3]);

int main(void) {
    char arrived[3];
    carry_alternate_bytes("M.P.I.", arrived);
    return memcmp(arrived, "MPI", 3) != 0;
}
