// Opens RDMA devices through libibverbs, and connects two devices of this machine.
#pragma once

#include <infiniband/verbs.h>

#include "settings.hpp"

namespace transfer_bench {

constexpr uint8_t PORT = 1;

template <class T>
using Verbs = std::unique_ptr<T, int (*)(T*)>;

template <class T>
Verbs<T> own(T* made, int (*destroy)(T*), const char* call) {
    if (!made) throw Failure(format("%s failed: %s", call, std::strerror(errno)));
    return {made, destroy};
}

inline void check_verbs(int error, const char* call) {
    if (error) throw Failure(format("%s failed: %s", call, std::strerror(error > 0 ? error : errno)));
}

struct Nic {
    std::string name, sysfs_path;
    Verbs<ibv_context> context;
    ibv_port_attr port = {};
    Verbs<ibv_pd> domain = {nullptr, ibv_dealloc_pd};

    bool needs_gid() const { return port.link_layer == IBV_LINK_LAYER_ETHERNET || port.flags & IBV_QPF_GRH_REQUIRED; }

    // Registers a buffer, so that the NIC can read and write it.
    Verbs<ibv_mr> expose(const Buffer& buffer) const {
        constexpr int ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
        return own(ibv_reg_mr(domain.get(), buffer.data(), buffer.bytes(), ACCESS), ibv_dereg_mr, "ibv_reg_mr");
    }
};

// Opens the InfiniBand and RoCE devices whose first port is up. Others, such as iWARP, need a connection manager.
inline std::vector<Nic> open_nics() {
    std::vector<Nic> nics;
    std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr), ibv_free_device_list);
    for (ibv_device** each = devices.get(); each && *each; ++each) {
        ibv_device* device = *each;
        if (device->transport_type != IBV_TRANSPORT_IB) continue;
        Nic nic{device->name, device->ibdev_path, {ibv_open_device(device), ibv_close_device}};
        if (!nic.context || ibv_query_port(nic.context.get(), PORT, &nic.port) || nic.port.state != IBV_PORT_ACTIVE)
            continue;
        nic.domain = own(ibv_alloc_pd(nic.context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
        nics.push_back(std::move(nic));
    }
    return nics;
}

// One end of a reliable connection.
struct QueuePair {
    const Nic& nic;
    Verbs<ibv_cq> completions{
        own(ibv_create_cq(nic.context.get(), 1, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq")};
    Verbs<ibv_qp> handle{create()};

    explicit QueuePair(const Nic& nic) : nic(nic) {}

    // Each step sets the fields that ibv_modify_qp(3) requires for it.
    void connect(const QueuePair& peer, int gid_index, int retries) const {
        ibv_qp_attr settings{};
        settings.port_num = settings.ah_attr.port_num = PORT;
        settings.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
        settings.path_mtu = std::min(nic.port.active_mtu, peer.nic.port.active_mtu);
        settings.dest_qp_num = peer.handle->qp_num;
        settings.ah_attr.dlid = peer.nic.port.lid;
        settings.max_rd_atomic = settings.max_dest_rd_atomic = 1;
        settings.min_rnr_timer = 12;
        settings.timeout = 14;  // 67 ms
        settings.retry_cnt = settings.rnr_retry = retries;
        if (nic.needs_gid()) {
            ibv_global_route& route = settings.ah_attr.grh;
            check_verbs(ibv_query_gid(peer.nic.context.get(), PORT, gid_index, &route.dgid), "ibv_query_gid");
            route.sgid_index = gid_index;
            route.hop_limit = 64;
            settings.ah_attr.is_global = 1;
        }
        auto enter = [&](ibv_qp_state state, int fields) {
            settings.qp_state = state;
            check_verbs(ibv_modify_qp(handle.get(), &settings, IBV_QP_STATE | fields), "ibv_modify_qp");
        };
        enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                               IBV_QP_MIN_RNR_TIMER);
        enter(IBV_QPS_RTS,
              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
    }

  private:
    Verbs<ibv_qp> create() const {
        ibv_qp_init_attr wanted{};
        wanted.send_cq = wanted.recv_cq = completions.get();
        wanted.cap = {1, 1, 1, 1, 0};
        wanted.qp_type = IBV_QPT_RC;
        return own(ibv_create_qp(nic.domain.get(), &wanted), ibv_destroy_qp, "ibv_create_qp");
    }
};

// Writes one buffer to another, out through one NIC and in through another NIC or the same one.
class Connection {
  public:
    static constexpr int MOST_RETRIES = 7;

    Connection(const Nic& sender, const Buffer& from, const Nic& receiver, const Buffer& to, int gid_index,
               int retries = MOST_RETRIES)
        : from_(from),
          to_(to),
          source_(sender.expose(from)),
          target_(receiver.expose(to)),
          out_(sender),
          in_(receiver) {
        if (uint32_t most = std::min(sender.port.max_msg_sz, receiver.port.max_msg_sz); to.bytes() > most)
            throw Failure(format("%s writes at most %u bytes at once to %s; give fewer BYTES", sender.name.c_str(),
                                 most, receiver.name.c_str()));
        in_.connect(out_, gid_index, retries);
        out_.connect(in_, gid_index, retries);
    }

    void start_write() const {
        ibv_sge data{reinterpret_cast<uintptr_t>(from_.data()), static_cast<uint32_t>(to_.bytes()), source_->lkey};
        ibv_send_wr request{}, *refused;
        request.sg_list = &data;
        request.num_sge = 1;
        request.opcode = IBV_WR_RDMA_WRITE;
        request.send_flags = IBV_SEND_SIGNALED;
        request.wr.rdma = {reinterpret_cast<uintptr_t>(to_.data()), target_->rkey};
        posted_ = boot_time();
        check_verbs(ibv_post_send(out_.handle.get(), &request, &refused), "ibv_post_send");
    }

    void finish_write() const {
        constexpr double TIMEOUT_SECONDS = 30;
        ibv_wc completion{};
        int polled = 0;
        for (double deadline = now() + TIMEOUT_SECONDS; polled == 0 && now() < deadline;)
            polled = ibv_poll_cq(out_.completions.get(), 1, &completion);
        if (polled <= 0 || completion.status != IBV_WC_SUCCESS)
            throw Failure(format("an RDMA write from %s to %s failed: %s", out_.nic.name.c_str(), in_.nic.name.c_str(),
                                 polled > 0 ? ibv_wc_status_str(completion.status) : "it never completed"));
        record_copy({posted_, boot_time()}, "nic", from_.place(), to_.place(), from_.data(), to_.data(), to_.bytes());
    }

  private:
    mutable int64_t posted_ = 0;
    const Buffer &from_, &to_;
    Verbs<ibv_mr> source_, target_;
    QueuePair out_, in_;
};

}  // namespace transfer_bench
