// Which GPU sends to which.
#pragma once

#include "settings.hpp"

namespace transfer_bench {

struct Pair {
    const Gpu* source;
    const Gpu* destination;
};

// Such a GPU has no links and no memory of its own. An MI300A, which has both, also calls itself integrated.
inline bool is_consumer_apu(const Gpu& gpu) {
    return gpu.properties.integrated && gpu.architecture().rfind("gfx94", 0) != 0;
}

inline bool one_hop_apart(const Gpu& one, const Gpu& other) {
    uint32_t type = 0, hops = 0;
    HIP_CHECK(hipExtGetLinkTypeAndHopCount(one.index, other.index, &type, &hops));
    return hops == 1;
}

// Each pair with peer access, once. Links join cards, so the n-th partition of a card is paired only with the n-th
// of every other card: 64 partitions make 448 transfers and not 4,032.
inline std::vector<Pair> peers_across_cards(const std::vector<const Gpu*>& gpus) {
    std::map<std::string, size_t> partitions;
    std::vector<size_t> position;
    for (const Gpu* gpu : gpus) position.push_back(partitions[gpu->card()]++);

    std::vector<Pair> pairs;
    for (size_t a = 0; a < gpus.size(); ++a) {
        for (size_t b = a + 1; b < gpus.size(); ++b) {
            const Gpu &one = *gpus[a], &other = *gpus[b];
            size_t shared = std::min(partitions[one.card()], partitions[other.card()]);
            if (one.card() == other.card() || position[a] % shared != position[b] % shared) continue;
            if (one.can_reach(other) && other.can_reach(one)) pairs.push_back({&one, &other});
        }
    }
    return pairs;
}

// The ordered pairs to run, with peer access enabled. Settles the defaults that depend on the machine.
inline std::vector<Pair> connect(const std::vector<Gpu>& all, Settings& settings) {
    std::vector<const Gpu*> gpus;
    for (const Gpu& gpu : all) {
        if (is_consumer_apu(gpu)) std::printf("GPU %d is left out: it is a consumer APU\n", gpu.index);
        else gpus.push_back(&gpu);
    }

    std::vector<Pair> peers = peers_across_cards(gpus), neighbours, pairs;
    for (Pair pair : peers)
        if (one_hop_apart(*pair.source, *pair.destination)) neighbours.push_back(pair);
    if (neighbours.empty()) {
        settings.direct = settings.must_be_direct;
        settings.fine_grained = environment("USE_FINE_GRAIN").flag(false);  // not every PCIe machine has it
    }

    for (auto [one, other] : settings.direct ? neighbours : peers) {
        one->enable_access_to(*other);
        other->enable_access_to(*one);
        pairs.insert(pairs.end(), {{one, other}, {other, one}});
    }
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
