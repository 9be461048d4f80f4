// One RoCE device, whose writes are memcpy. It refuses a queue pair that was not connected step by step.
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#undef ibv_query_port
#undef ibv_reg_mr

static bool behaves(const char* way) {
    return std::getenv("MOCK_VERBS") && !std::strcmp(std::getenv("MOCK_VERBS"), way);
}

static int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr**) {
    if (pair->state != IBV_QPS_RTS || request->opcode != IBV_WR_RDMA_WRITE) return EINVAL;
    if (!behaves("drops-data"))
        std::memcpy((void*)request->wr.rdma.remote_addr, (void*)request->sg_list->addr, request->sg_list->length);
    return 0;
}

static int poll_cq(ibv_cq*, int, ibv_wc* completion) {
    completion->status = IBV_WC_SUCCESS;
    return 1;
}

ibv_device** ibv_get_device_list(int*) {
    static ibv_device device, *list[] = {&device, nullptr};
    return list + behaves("no-device");
}

ibv_context* ibv_open_device(ibv_device*) {
    static ibv_context context;
    context.ops.post_send = post_send;
    context.ops.poll_cq = poll_cq;
    return &context;
}

int ibv_query_port(ibv_context*, uint8_t, _compat_ibv_port_attr* attributes) {
    auto* port = reinterpret_cast<ibv_port_attr*>(attributes);
    port->state = IBV_PORT_ACTIVE;
    port->link_layer = IBV_LINK_LAYER_ETHERNET;
    port->max_msg_sz = 1 << 30;
    return 0;
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* settings, int) {
    if (settings->qp_state != pair->state + 1) return EINVAL;
    if (settings->qp_state == IBV_QPS_RTR && !settings->ah_attr.is_global) return EINVAL;
    pair->state = settings->qp_state;
    return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context}; }
ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t bytes, int) { return new ibv_mr{pd->context, pd, address, bytes}; }
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t bytes, uint64_t, unsigned) {
    return ibv_reg_mr(pd, address, bytes, 0);
}
ibv_cq* ibv_create_cq(ibv_context* context, int, void*, ibv_comp_channel*, int) { return new ibv_cq{context}; }
ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr*) { return new ibv_qp{pd->context}; }
int ibv_query_gid(ibv_context*, uint8_t, int, ibv_gid*) { return 0; }
int ibv_destroy_qp(ibv_qp*) { return 0; }
int ibv_destroy_cq(ibv_cq*) { return 0; }
int ibv_dereg_mr(ibv_mr*) { return 0; }
int ibv_dealloc_pd(ibv_pd*) { return 0; }
int ibv_close_device(ibv_context*) { return 0; }
void ibv_free_device_list(ibv_device**) {}
