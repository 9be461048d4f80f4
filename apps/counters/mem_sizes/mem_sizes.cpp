#include "../../common/table_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Makes reads of 32, 64 and 128 bytes, to raise the L2's request counters (GL2C on RDNA, TCC on CDNA).\n"
    "All three variants read the same number of bytes.\n"
    "The kernel reads 32 bytes of each 128-byte line, the variant 64b reads 64, and the control reads all 128.";

__global__ void mem_sizes_kernel(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

__global__ void mem_sizes_64b(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

__global__ void mem_sizes_control(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

Walk in_pieces_of(uint32_t bytes, const Bench& bench) {
    Walk walk = Walk::beyond_l2(bench);
    walk.piece_words = bytes / 4;
    walk.table_words *= LINE_WORDS / walk.piece_words;  // so that no line is read twice, and each must be fetched
    return walk;
}

void run_kernel(Bench& bench) { MEASURE_WALK(bench, mem_sizes_kernel, in_pieces_of(32, bench)); }
void run_64b(Bench& bench) { MEASURE_WALK(bench, mem_sizes_64b, in_pieces_of(64, bench)); }
void run_control(Bench& bench) { MEASURE_WALK(bench, mem_sizes_control, in_pieces_of(128, bench)); }

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "mem_sizes", ABOUT,
                        {{"kernel", run_kernel}, {"64b", run_64b}, {"control", run_control}});
}
