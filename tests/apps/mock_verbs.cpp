// RDMA devices whose writes are memcpy. It refuses what the manual pages of libibverbs forbid, and logs each write.
//
// - MOCK_NICS has a letter for each device. Those with the same letter share a network; `i` is InfiniBand, `w` iWARP.
// - MOCK_SYSFS stands for /sys.
// - MOCK_VERBS is `drops-data`, or `breaks` after the first write.
// - MOCK_REFUSALS registrations fail first, as those of GPU memory do with no peer memory support.
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#undef ibv_query_port
#undef ibv_reg_mr

namespace {

struct Pair : ibv_qp {
    int peer_nic;
    uint32_t peer;
    unsigned access;
};
struct Region : ibv_mr {
    int access;
};
struct Queue : ibv_cq {
    int waiting;
    ibv_wc_status status;
};

constexpr int MOST = 4096;
ibv_device devices[8];
ibv_context contexts[8];
Pair pairs[MOST];
Region regions[MOST];
uint32_t pair_count, region_count, writes;

const char* setting(const char* name, const char* fallback) { return std::getenv(name) ?: fallback; }
bool behaves(const char* way) { return !std::strcmp(setting("MOCK_VERBS", ""), way); }
int nic_of(ibv_context* context) { return context - contexts; }
char network(int nic) { return setting("MOCK_NICS", "a")[nic]; }

bool covers(uint32_t key, ibv_pd* domain, uint64_t address, size_t bytes) {
    auto start = reinterpret_cast<uint64_t>(regions[key].addr);
    return regions[key].pd == domain && start <= address && address + bytes <= start + regions[key].length;
}

ibv_wc_status write(const Pair& from, const ibv_send_wr& request) {
    const Pair& to = pairs[from.peer];
    const ibv_sge& data = *request.sg_list;
    auto [address, key] = request.wr.rdma;
    int sender = nic_of(from.context), receiver = nic_of(to.context);
    if (!covers(data.lkey, from.pd, data.addr, data.length)) return IBV_WC_LOC_PROT_ERR;
    if (from.peer_nic != receiver || to.peer_nic != sender || to.peer != from.qp_num || to.state < IBV_QPS_RTR ||
        network(sender) != network(receiver) || (behaves("breaks") && ++writes > 1))
        return IBV_WC_RETRY_EXC_ERR;
    if (!covers(key, to.pd, address, data.length) || !(to.access & regions[key].access & IBV_ACCESS_REMOTE_WRITE))
        return IBV_WC_REM_ACCESS_ERR;
    if (!behaves("drops-data")) std::memcpy((void*)address, (void*)data.addr, data.length);
    std::printf("mock: %d to %d, %u bytes\n", sender, receiver, data.length);
    return IBV_WC_SUCCESS;
}

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr**) {
    auto* queue = static_cast<Queue*>(pair->send_cq);
    if (pair->state != IBV_QPS_RTS || request->opcode != IBV_WR_RDMA_WRITE || queue->waiting) return EINVAL;
    queue->status = write(pairs[pair->qp_num], *request);
    queue->waiting = (request->send_flags & IBV_SEND_SIGNALED) != 0;
    return 0;
}

int poll_cq(ibv_cq* completions, int, ibv_wc* completion) {
    auto* queue = static_cast<Queue*>(completions);
    completion->status = queue->status;
    return queue->waiting ? queue->waiting-- : -1;
}

}  // namespace

ibv_device** ibv_get_device_list(int*) {
    static ibv_device* list[9];
    for (int nic = 0; network(nic); ++nic) {
        ibv_device& device = *(list[nic] = &devices[nic]);
        device.transport_type = network(nic) == 'w' ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
        std::snprintf(device.name, sizeof device.name, "mock%d", nic);
        std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s/class/infiniband/mock%d",
                      setting("MOCK_SYSFS", "/nonexistent"), nic);
    }
    return list;
}

ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context& context = contexts[device - devices];
    context.ops.post_send = post_send;
    context.ops.poll_cq = poll_cq;
    return &context;
}

int ibv_query_port(ibv_context* context, uint8_t, _compat_ibv_port_attr* attributes) {
    auto* port = reinterpret_cast<ibv_port_attr*>(attributes);
    bool is_infiniband = network(nic_of(context)) == 'i';
    port->state = IBV_PORT_ACTIVE;
    port->link_layer = is_infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
    port->lid = is_infiniband ? nic_of(context) + 1 : 0;
    port->max_msg_sz = 1 << 20;
    return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t, int, ibv_gid* gid) {
    gid->raw[15] = nic_of(context) + 1;
    return 0;
}

int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* settings, int fields) {
    constexpr int REQUIRED[] = {
        0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
            IBV_QP_MIN_RNR_TIMER,
        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT};
    Pair& pair = pairs[handle->qp_num];
    if (settings->qp_state != pair.state + 1 || fields != (REQUIRED[settings->qp_state] | IBV_QP_STATE)) return EINVAL;
    if (settings->qp_state == IBV_QPS_INIT) pair.access = settings->qp_access_flags;
    if (settings->qp_state == IBV_QPS_RTR) {
        const ibv_ah_attr& path = settings->ah_attr;
        if (!path.is_global && network(nic_of(pair.context)) != 'i') return EINVAL;
        pair.peer_nic = (path.is_global ? path.grh.dgid.raw[15] : path.dlid) - 1;
        pair.peer = settings->dest_qp_num;
    }
    pair.state = settings->qp_state;
    return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, size_t bytes, int access) {
    if (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)) return errno = EINVAL, nullptr;
    if (static int trials = std::atoi(setting("MOCK_REFUSALS", "0")); trials-- > 0) return errno = EFAULT, nullptr;
    uint32_t key = region_count++;
    regions[key] = {{domain->context, domain, address, bytes, 0, key, key}, access};
    return &regions[key];
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, size_t bytes, uint64_t, unsigned access) {
    return ibv_reg_mr(domain, address, bytes, access);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
    Pair& pair = pairs[pair_count];
    pair.context = domain->context, pair.pd = domain, pair.send_cq = wanted->send_cq, pair.qp_num = pair_count++;
    return &pair;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context}; }
ibv_cq* ibv_create_cq(ibv_context* context, int, void*, ibv_comp_channel*, int) { return new Queue{{context}}; }
int ibv_destroy_qp(ibv_qp* pair) { return pair->state = IBV_QPS_RESET, 0; }
int ibv_destroy_cq(ibv_cq*) { return 0; }
int ibv_dereg_mr(ibv_mr* region) { return region->length = 0; }
int ibv_dealloc_pd(ibv_pd*) { return 0; }
int ibv_close_device(ibv_context*) { return 0; }
void ibv_free_device_list(ibv_device**) {}
