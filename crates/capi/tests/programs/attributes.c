/* Attribute callbacks: when they run, in what order, and what their failure does. */
#include "check.h"

static char deleted[16];
static int refusal;

static int note_comm(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    (void)comm, (void)key, (void)state;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    strncat(deleted, value, 1);
    return MPI_SUCCESS;
}

static int note_type(MPI_Datatype type, int key, void *value, void *state) {
    (void)type;
    return refusal ? refusal : note_comm(MPI_COMM_NULL, key, value, state);
}

static int copy_next(MPI_Datatype type, int key, void *state, void *value, void *copy, int *flag) {
    (void)type, (void)key, (void)state;
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return refusal;
}

static void check_datatype_attributes(void) {
    int key, flag;
    char *value;
    MPI_Datatype type, copy;
    MPI_Type_create_keyval(copy_next, note_type, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, key, "xy");
    CHECK_FAILS(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &flag), MPI_ERR_KEYVAL);
    refusal = MPI_ERR_OTHER;
    CHECK_FAILS(MPI_Type_dup(type, &copy), MPI_ERR_OTHER);
    CHECK(copy == MPI_DATATYPE_NULL);
    CHECK_FAILS(MPI_Type_free(&type), MPI_ERR_OTHER);
    refusal = MPI_SUCCESS;
    MPI_Type_dup(type, &copy);
    MPI_Type_get_attr(copy, key, &value, &flag);
    CHECK(flag && *value == 'y');
    flag = key;
    MPI_Type_free_keyval(&key);
    MPI_Type_free(&copy);
    MPI_Type_free(&type);
    CHECK(strcmp(deleted, "yx") == 0);
    CHECK_FAILS(MPI_Type_free_keyval(&flag), MPI_ERR_KEYVAL);
    deleted[0] = 0;
}

int main(void) {
    int keys[3], i, flag, *highest_tag;
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &flag);
    CHECK(flag && *highest_tag == 2147483647);
    CHECK_FAILS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    check_datatype_attributes();

    for (i = 0; i < 3; i++) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_comm, &keys[i], NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keys[0], "w");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], "r");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], "1");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[2], "2");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], "3");
    i = keys[2];
    MPI_Comm_free_keyval(&keys[2]);
    CHECK_EQ(MPI_Comm_free_keyval(&i), MPI_SUCCESS); /* An attribute still uses it. */
    MPI_Finalize();
    CHECK(strcmp(deleted, "r321w") == 0);
    return 0;
}
