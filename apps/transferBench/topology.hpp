// Chooses which GPUs send to which.
#pragma once

#include "../common/peers.hpp"
#include "settings.hpp"

namespace transfer_bench {

inline bool one_hop_apart(const Gpu& one, const Gpu& other) {
    uint32_t type = 0, hops = 0;
    HIP_CHECK(hipExtGetLinkTypeAndHopCount(one.index, other.index, &type, &hops), {"device1", one.index},
              {"device2", other.index});
    return hops == 1;
}

inline std::vector<const Gpu*> taking_part(const std::vector<Gpu>& all) {
    std::vector<const Gpu*> gpus;
    for (const Gpu& gpu : all) {
        if (gpu.is_consumer_apu()) std::printf("GPU %d is left out: it is a consumer APU\n", gpu.index);
        else gpus.push_back(&gpu);
    }
    return gpus;
}

// Returns one GPU of each card. A card's partitions share its path to the host and to a NIC, so one is enough.
inline std::vector<const Gpu*> one_of_each_card(const std::vector<const Gpu*>& gpus) {
    std::set<std::string> cards;
    std::vector<const Gpu*> firsts;
    for (const Gpu* gpu : gpus)
        if (cards.insert(gpu->card()).second) firsts.push_back(gpu);
    return firsts;
}

// Returns the ordered pairs to run, with peer access enabled. It also sets the defaults that depend on the machine.
inline std::vector<Pair> connect(const std::vector<const Gpu*>& gpus, Settings& settings) {
    std::vector<Pair> peers = peers_across_cards(gpus), neighbours;
    for (Pair pair : peers)
        if (one_hop_apart(*pair.source, *pair.destination)) neighbours.push_back(pair);
    if (neighbours.empty()) {
        settings.direct = settings.must_be_direct;
        settings.fine_grained = environment("USE_FINE_GRAIN").flag(false);  // not every PCIe machine has it
    }

    std::vector<Pair> pairs = both_ways_enabled(settings.direct ? neighbours : peers);
    for (const Gpu* gpu : gpus) {
        if (settings.local) pairs.push_back({gpu, gpu});
        if (std::none_of(pairs.begin(), pairs.end(), [&](Pair pair) { return pair.source == gpu; }))
            std::printf("GPU %d is left out: it has no link to another card\n", gpu->index);
    }
    std::sort(pairs.begin(), pairs.end(), [](Pair a, Pair b) {
        return a.source != b.source ? a.source < b.source : a.destination < b.destination;
    });
    return pairs;
}

}  // namespace transfer_bench
