// The NIC executor: RDMA writes between pinned buffers, on queue pairs that are connected to themselves.
#pragma once

#include "executor.hpp"

#ifndef HARNESS_IBVERBS

namespace transfer_bench {
inline const char* why_no_rdma() { return "built without libibverbs"; }
inline Executor* new_nic_executor(const Settings&) { throw Failure(why_no_rdma()); }
}  // namespace transfer_bench

#else

#include <infiniband/verbs.h>

#include <deque>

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
    Verbs<ibv_context> context;
    ibv_port_attr port;
};

// The RDMA devices whose first port is up.
inline std::vector<Nic> open_nics() {
    std::vector<Nic> nics;
    ibv_device** devices = ibv_get_device_list(nullptr);
    for (ibv_device** device = devices; device && *device; ++device) {
        Nic nic{{ibv_open_device(*device), ibv_close_device}, {}};
        if (nic.context && ibv_query_port(nic.context.get(), PORT, &nic.port) == 0 && nic.port.state == IBV_PORT_ACTIVE)
            nics.push_back(std::move(nic));
    }
    if (devices) ibv_free_device_list(devices);
    return nics;
}

class Loopback {
  public:
    const Buffer destination;

    Loopback(const Nic& nic, const Buffer& source, int gid_index)
        : destination(Buffer::pinned(source.bytes())),
          domain_(own(ibv_alloc_pd(nic.context.get()), ibv_dealloc_pd, "ibv_alloc_pd")),
          from_(register_memory(source)),
          to_(register_memory(destination)),
          completions_(own(ibv_create_cq(nic.context.get(), 1, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq")),
          pair_(create_pair()) {
        connect(nic, gid_index);
    }

    void write_and_wait() const {
        constexpr double PATIENCE_SECONDS = 30;
        ibv_sge data{reinterpret_cast<uintptr_t>(from_->addr), static_cast<uint32_t>(from_->length), from_->lkey};
        ibv_send_wr request{}, *refused;
        request.sg_list = &data;
        request.num_sge = 1;
        request.opcode = IBV_WR_RDMA_WRITE;
        request.send_flags = IBV_SEND_SIGNALED;
        request.wr.rdma = {reinterpret_cast<uintptr_t>(to_->addr), to_->rkey};
        check_verbs(ibv_post_send(pair_.get(), &request, &refused), "ibv_post_send");

        ibv_wc completion{};
        int polled = 0;
        for (double deadline = now() + PATIENCE_SECONDS; polled == 0 && now() < deadline;)
            polled = ibv_poll_cq(completions_.get(), 1, &completion);
        if (polled <= 0) throw Failure("an RDMA write never completed");
        if (completion.status != IBV_WC_SUCCESS)
            throw Failure(format("an RDMA write failed: %s", ibv_wc_status_str(completion.status)));
    }

  private:
    static constexpr int ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

    Verbs<ibv_mr> register_memory(const Buffer& buffer) const {
        return own(ibv_reg_mr(domain_.get(), buffer.data(), buffer.bytes(), ACCESS), ibv_dereg_mr, "ibv_reg_mr");
    }

    Verbs<ibv_qp> create_pair() const {
        ibv_qp_init_attr wanted{};
        wanted.send_cq = wanted.recv_cq = completions_.get();
        wanted.cap = {1, 1, 1, 1, 0};
        wanted.qp_type = IBV_QPT_RC;
        return own(ibv_create_qp(domain_.get(), &wanted), ibv_destroy_qp, "ibv_create_qp");
    }

    void connect(const Nic& nic, int gid_index) const {
        ibv_qp_attr settings{};
        settings.port_num = settings.ah_attr.port_num = PORT;
        settings.qp_access_flags = ACCESS;
        settings.path_mtu = nic.port.active_mtu;
        settings.dest_qp_num = pair_->qp_num;
        settings.ah_attr.dlid = nic.port.lid;
        settings.max_rd_atomic = settings.max_dest_rd_atomic = 1;
        settings.min_rnr_timer = 12;
        settings.timeout = 14;
        settings.retry_cnt = settings.rnr_retry = 7;
        if (nic.port.link_layer == IBV_LINK_LAYER_ETHERNET) {
            check_verbs(ibv_query_gid(nic.context.get(), PORT, gid_index, &settings.ah_attr.grh.dgid), "ibv_query_gid");
            settings.ah_attr.is_global = settings.ah_attr.grh.hop_limit = 1;
            settings.ah_attr.grh.sgid_index = gid_index;
        }
        auto enter = [&](ibv_qp_state state, int fields) {
            settings.qp_state = state;
            check_verbs(ibv_modify_qp(pair_.get(), &settings, IBV_QP_STATE | fields), "ibv_modify_qp");
        };
        enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                               IBV_QP_MIN_RNR_TIMER);
        enter(IBV_QPS_RTS,
              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
    }

    Verbs<ibv_pd> domain_;
    Verbs<ibv_mr> from_, to_;
    Verbs<ibv_cq> completions_;
    Verbs<ibv_qp> pair_;
};

class NicExecutor : public Executor {
  public:
    explicit NicExecutor(const Settings& settings) : settings_(settings), source_(Buffer::pinned(settings.bytes)) {
        fill_pattern(source_, seed_);
        for (size_t nic = 0; nic < nics_.size(); ++nic) {
            if (settings.bytes > nics_[nic].port.max_msg_sz)
                throw Failure(format("NIC %zu writes at most %u bytes at once", nic, nics_[nic].port.max_msg_sz));
            for (int pair = 0; pair < std::max(settings.queue_pairs, 1); ++pair) {
                loopbacks_.emplace_back(nics_[nic], source_, settings.gid_index);
                std::string name = format("NIC %zu.%d", nic, pair);
                routes.push_back({name, name});
            }
        }
    }

    void run_round() override {
        for (size_t index = 0; index < loopbacks_.size(); ++index)
            time_on_cpu(routes[index], settings_, "nic", [&] { loopbacks_[index].write_and_wait(); });
    }

    void verify_data() override {
        for (size_t index = 0; index < loopbacks_.size(); ++index)
            verify_pattern(routes[index].source, loopbacks_[index].destination, seed_);
    }

  private:
    const Settings& settings_;
    uint32_t seed_ = next_seed();
    std::vector<Nic> nics_ = open_nics();
    Buffer source_;
    std::deque<Loopback> loopbacks_;
};

inline const char* why_no_rdma() { return open_nics().empty() ? "no RDMA device with an active port" : nullptr; }
inline Executor* new_nic_executor(const Settings& settings) { return new NicExecutor(settings); }

}  // namespace transfer_bench

#endif
