/* Graphs, whole and distributed, with loops and repeated edges. */
#include "check.h"

static int rank, size;

static void a_ring_leaves_out_the_last_rank(void) {
    MPI_Comm ring;
    int nodes = size - 1, index[size], edges[2 * size], index_back[size], edges_back[2 * size], pair[2], kind;
    for (int node = 0; node < nodes; node++) {
        index[node] = 2 * node + 2;
        edges[2 * node] = (node + 1) % nodes;
        edges[2 * node + 1] = (node + nodes - 1) % nodes;
    }
    MPI_Graph_map(MPI_COMM_WORLD, nodes, index, edges, pair);
    CHECK_EQ(pair[0], rank < nodes ? rank : MPI_UNDEFINED);
    MPI_Graph_create(MPI_COMM_WORLD, nodes, index, edges, 1, &ring);
    CHECK_EQ(ring == MPI_COMM_NULL, rank == nodes);
    if (rank == nodes) return;
    MPI_Topo_test(ring, &kind);
    CHECK_EQ(kind, MPI_GRAPH);
    MPI_Graphdims_get(ring, &pair[0], &pair[1]);
    CHECK(pair[0] == nodes && pair[1] == 2 * nodes);
    MPI_Graph_get(ring, size, 2 * size, index_back, edges_back);
    CHECK(!memcmp(index, index_back, nodes * sizeof(int)) && !memcmp(edges, edges_back, 2 * nodes * sizeof(int)));
    MPI_Graph_neighbors_count(ring, nodes - 1, pair);
    CHECK_EQ(pair[0], 2);
    MPI_Graph_neighbors(ring, nodes - 1, 2, pair);
    CHECK(!memcmp(pair, &edges[2 * nodes - 2], sizeof pair));
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, pair, 1, MPI_INT, ring);
    CHECK(!memcmp(pair, &edges[2 * rank], sizeof pair));
}

/* In the distributed graph, each rank has an edge to every rank up to itself, and a second one to rank 0. */
static int edge_count(int source, int destination) {
    return (destination <= source) + (destination == 0);
}

/* Lists the edges that leave `source` or reach `destination`; the other is -1. Each has a weight of its own. */
static int list_edges(int source, int destination, int ends[], int weights[]) {
    int count = 0;
    for (int end = 0; end < size; end++) {
        int from = source < 0 ? end : source, to = destination < 0 ? end : destination;
        for (int repeat = 0; repeat < edge_count(from, to); repeat++) {
            ends[count] = end;
            weights[count++] = (from * size + to) * 2 + repeat;
        }
    }
    return count;
}

static void check_distributed(MPI_Comm graph, int weighted) {
    int room = 2 * size, in, out, flag, kind, heard[room], ends[2][room], weights[2][room];
    int expected_ends[2][room], expected_weights[2][room];
    int degrees[2] = {list_edges(-1, rank, expected_ends[0], expected_weights[0]),
                      list_edges(rank, -1, expected_ends[1], expected_weights[1])};
    MPI_Topo_test(graph, &kind);
    CHECK_EQ(kind, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &flag);
    CHECK(in == degrees[0] && out == degrees[1] && flag == weighted);
    memset(weights, -1, sizeof weights);
    MPI_Dist_graph_neighbors(graph, room, ends[0], weights[0], room, ends[1], weights[1]);
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < degrees[side]; i++) {
            CHECK_EQ(ends[side][i], expected_ends[side][i]);
            CHECK_EQ(weights[side][i], weighted ? expected_weights[side][i] : -1);
        }
    }
    MPI_Neighbor_alltoall(expected_weights[1], 1, MPI_INT, heard, 1, MPI_INT, graph);
    CHECK(!memcmp(heard, expected_weights[0], in * sizeof(int)));
    ends[0][1] = -1;
    CHECK_EQ(MPI_Dist_graph_neighbors(graph, 1, ends[0], MPI_UNWEIGHTED, 0, NULL, MPI_UNWEIGHTED), MPI_SUCCESS);
    CHECK_EQ(ends[0][1], -1);
    MPI_Comm_free(&graph);
}

static void every_way_to_give_the_edges_makes_the_same_graph(int weighted) {
    MPI_Comm graph;
    int room = 2 * size, sources[room], in_weights[room], ends[size * room], weights[size * room], degrees[size];
    int *given = weighted ? weights : MPI_UNWEIGHTED;
    int in = list_edges(-1, rank, sources, in_weights), out = list_edges(rank, -1, ends, weights);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in, sources, weighted ? in_weights : MPI_UNWEIGHTED, out, ends,
                                   given, MPI_INFO_NULL, 0, &graph);
    check_distributed(graph, weighted);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &out, ends, given, MPI_INFO_NULL, 1, &graph);
    check_distributed(graph, weighted);

    for (int source = 0, total = 0; source < size; total += degrees[source++]) {
        sources[source] = source;
        degrees[source] = list_edges(source, -1, ends + total, weights + total);
    }
    int count = rank == size - 1 ? size : 0;
    if (weighted && !count) given = MPI_WEIGHTS_EMPTY;
    MPI_Dist_graph_create(MPI_COMM_WORLD, count, sources, degrees, ends, given, MPI_INFO_NULL, 0, &graph);
    check_distributed(graph, weighted);
}

static void bad_arguments_are_refused(void) {
    MPI_Comm world = MPI_COMM_WORLD, made;
    MPI_Info none = MPI_INFO_NULL;
    int zero = 0, one = 1, negative = -1;
    return_errors();
    CHECK_FAILS(MPI_Graph_create(world, 1, &one, &one, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Graph_create(world, 1, &negative, &zero, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Dist_graph_create(world, 1, &size, &one, &zero, &one, none, 0, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Dist_graph_create(world, 1, &zero, &negative, &zero, &one, none, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Dist_graph_create(world, 1, &zero, &one, &zero, &negative, none, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Dist_graph_create_adjacent(world, 1, &size, &one, 0, NULL, NULL, none, 0, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Dist_graph_neighbors_count(world, &zero, &zero, &zero), MPI_ERR_TOPOLOGY);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size();
    a_ring_leaves_out_the_last_rank();
    every_way_to_give_the_edges_makes_the_same_graph(0);
    every_way_to_give_the_edges_makes_the_same_graph(1);
    bad_arguments_are_refused();
    return MPI_Finalize();
}
