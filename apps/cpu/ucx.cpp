// Ranks send tagged messages round a ring, and write and read each other's memory. The program calls UCX directly and
// does not use MPI, because the ledger could not list MPI's own UCX calls.
#include "ledger_writer.hpp"

#ifdef HAS_UCX
#include <ucp/api/ucp.h>

#include <fstream>
#include <sstream>

#include "timeline.hpp"

using namespace cpu;

constexpr int ROUNDS = 4, BYTES = 1'000;
constexpr ucp_tag_t TAG_MASK = 0xffff;
constexpr Nanoseconds PATIENCE = 120 * SECOND;

Timeline timeline("ucx");
const ucp_request_param_t NO_OPTIONS{};

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "Error: %s\n", what);
    std::exit(1);
}

// Polls until a condition is true. The pauses grow, since each poll may be a call that the profiler records.
template <class Condition>
void wait_for(const char* what, Condition holds) {
    const Nanoseconds start = now();
    while (!holds()) {
        require(now() - start < PATIENCE, what);
        sleep_until(now() + MILLISECOND + (now() - start) / 2);
    }
}

int from_the_launcher(std::initializer_list<const char*> names, int otherwise) {
    for (const char* name : names)
        if (const char* value = std::getenv(name)) return std::atoi(value);
    return otherwise;
}

// Returns the path of the file in which a rank leaves connection data for its neighbour. The neighbour removes it.
std::string letter(const char* subject, int rank) {
    const char* folder = std::getenv("HARNESS_LEDGER_DIR");
    return format("%s/.ucx-%s-%d", folder ? folder : ".", subject, rank);
}

std::string exchange(const char* subject, int rank, int next, const void* own, size_t size) {
    std::string path = letter(subject, rank);
    std::ofstream(path + ".part").write(static_cast<const char*>(own), size);
    require(std::rename((path + ".part").c_str(), path.c_str()) == 0, "cannot write to the ledger's folder");
    path = letter(subject, next);
    wait_for("the next rank has not started", [&] { return access(path.c_str(), R_OK) == 0; });
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    std::remove(path.c_str());
    return text.str();
}

// This rank's connection to the next one.
struct Link {
    ucp_config_t* config;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    ucp_mem_h memory;
    void* own_key;
    ucp_rkey_h key;
    uint64_t remote;

    void open(int rank, int next, std::vector<char>& window) {
        ucp_params_t features{};
        features.field_mask = UCP_PARAM_FIELD_FEATURES;
        features.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
        require(ucp_config_read(nullptr, nullptr, &config) == UCS_OK, "ucp_config_read failed");
        require(ucp_init(&features, config, &context) == UCS_OK, "ucp_init failed");
        ucp_worker_params_t defaults{};
        require(ucp_worker_create(context, &defaults, &worker) == UCS_OK, "ucp_worker_create failed");

        ucp_address_t* address;
        size_t size;
        require(ucp_worker_get_address(worker, &address, &size) == UCS_OK, "ucp_worker_get_address failed");
        std::string theirs = exchange("address", rank, next, address, size);
        ucp_worker_release_address(worker, address);
        ucp_ep_params_t peer{};
        peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        peer.address = reinterpret_cast<const ucp_address_t*>(theirs.data());
        require(ucp_ep_create(worker, &peer, &endpoint) == UCS_OK, "ucp_ep_create failed");

        ucp_mem_map_params_t range{};
        range.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        range.address = window.data();
        range.length = window.size();
        require(ucp_mem_map(context, &range, &memory) == UCS_OK, "ucp_mem_map failed");
        require(ucp_rkey_pack(context, memory, &own_key, &size) == UCS_OK, "ucp_rkey_pack failed");
        theirs = exchange("key", rank, next, own_key, size);
        require(ucp_ep_rkey_unpack(endpoint, theirs.data(), &key) == UCS_OK, "ucp_ep_rkey_unpack failed");
        exchange("window", rank, next, &range.address, sizeof remote)
            .copy(reinterpret_cast<char*>(&remote), sizeof remote);
    }

    // All calls that return void are made here, at the end. Some profiler versions never record the end of such a call,
    // and then misplace the calls that follow.
    void close() {
        ucp_config_release(config);
        ucp_rkey_buffer_release(own_key);
        ucp_rkey_destroy(key);
        ucp_worker_destroy(worker);
        ucp_mem_unmap(context, memory);
        ucp_cleanup(context);
    }

    void complete(ucs_status_ptr_t request) const {
        require(!UCS_PTR_IS_ERR(request), "UCX refused a request");
        if (!request) return;
        wait_for("a request has not completed", [&] {
            timeline.call("ucp_worker_progress", [&] { return ucp_worker_progress(worker); });
            return ucp_request_check_status(request) != UCS_INPROGRESS;
        });
        require(ucp_request_check_status(request) == UCS_OK, "a request failed");
        ucp_request_free(request);
    }

    void pass_on(ucp_tag_t tag, const std::vector<char>& sent, std::vector<char>& received) const {
        auto receive = [&] {
            return ucp_tag_recv_nbx(worker, received.data(), received.size(), tag, TAG_MASK, &NO_OPTIONS);
        };
        auto send = [&] { return ucp_tag_send_nbx(endpoint, sent.data(), sent.size(), tag, &NO_OPTIONS); };
        void* receiving = move("ucp_tag_recv_nbx", receive, received, Field{"worker", worker}, Field{"tag", tag},
                               Field{"tag_mask", TAG_MASK});
        complete(move("ucp_tag_send_nbx", send, sent, Field{"ep", endpoint}, Field{"tag", tag}));
        complete(receiving);
    }

    template <class Function>
    void access_remote(const char* name, Function function, std::vector<char>& local, size_t offset) const {
        auto access = [&] { return function(endpoint, local.data(), local.size(), remote + offset, key, &NO_OPTIONS); };
        complete(move(name, access, local, Field{"ep", endpoint}, Field{"remote_addr", remote + offset},
                      Field{"rkey", key}));
        complete(timeline.call("ucp_ep_flush_nbx", [&] { return ucp_ep_flush_nbx(endpoint, &NO_OPTIONS); }));
    }

    template <class Work, class... Fields>
    static void* move(const char* name, Work work, const std::vector<char>& buffer, Fields... arguments) {
        return timeline.call(name, work, buffer.size(), Field{"buffer", buffer.data()}, Field{"count", buffer.size()},
                             Field{"param", &NO_OPTIONS}, arguments...);
    }
};

int main() {
    LedgerWriter ledger("ucx");
    const int rank = from_the_launcher({"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}, 0);
    const int ranks = from_the_launcher({"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"}, 1);
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

    Link link;
    std::vector<char> window(ROUNDS * BYTES);
    opaque_region("set_up", [&] { link.open(rank, next, window); });

    bool verified = true;
    for (int round = 1; round <= ROUNDS; ++round) {
        // The sizes change with each round, so that the records of different calls cannot be confused.
        std::vector<char> written(round * BYTES / 2, round), read(round * BYTES / 4);
        link.access_remote("ucp_put_nbx", ucp_put_nbx, written, round);
        link.access_remote("ucp_get_nbx", ucp_get_nbx, read, round + 1);
        // This comes last, so that a rank keeps running until the previous rank has finished with its memory.
        std::vector<char> sent(round * BYTES + rank + 1, rank), received(round * BYTES + previous + 1, -1);
        link.pass_on(round, sent, received);
        verified &= read.back() == round && received.back() == char(previous);
    }
    opaque_region("shut_down", [&] { link.close(); });
    return ledger.close(verified);
}
#else
int main() { std::puts("Skipped: built without UCX; install libucx-dev, or put UCX in CMAKE_PREFIX_PATH"); }
#endif
