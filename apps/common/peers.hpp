// Which GPUs can copy to each other.
#pragma once

#include "workload.hpp"

namespace workload {

struct Pair {
    const Gpu* source;
    const Gpu* destination;
};

// Returns each pair of GPUs with peer access, once. Links join cards, so the n-th partition of a card is paired only
// with the n-th partition of every other card. 64 partitions then make 448 transfers instead of 4,032.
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

// Enables peer access, and returns each pair in both directions.
inline std::vector<Pair> both_ways_enabled(const std::vector<Pair>& peers) {
    std::vector<Pair> pairs;
    for (auto [one, other] : peers) {
        one->enable_access_to(*other);
        other->enable_access_to(*one);
        pairs.insert(pairs.end(), {{one, other}, {other, one}});
    }
    return pairs;
}

}  // namespace workload
