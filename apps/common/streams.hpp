// Streams that last for the whole run. Some versions of rocprofiler-sdk give two live streams one id after a stream has
// been destroyed and its handle reused.
#pragma once

#include "gpu.hpp"

namespace workload {

// Each stream is created when it is first asked for.
class Streams {
  public:
    // Returns a stream for kernels, and for copies to and from the host.
    const Stream& on(const Gpu& gpu, size_t number = 0) {
        return numbered_.try_emplace({gpu.index, number}, gpu).first->second;
    }

    // Returns a stream that is used only for copies between two GPUs. HIP keeps a stream on the copy engine that it
    // used last, so a shared stream would measure the engine of another link.
    const Stream& between(const Gpu& gpu, const Gpu& peer) {
        return by_peer_.try_emplace({gpu.index, peer.index}, gpu).first->second;
    }

  private:
    std::map<std::pair<int, size_t>, Stream> numbered_;
    std::map<std::pair<int, int>, Stream> by_peer_;
};

}  // namespace workload
