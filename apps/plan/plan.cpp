// The plan interpreter for plans that make HIP calls.
#include "../common/gpu.hpp"
#include "interpreter.hpp"

// The emulator is slow, and only the launch is of interest, so the kernels do nothing.
__global__ void plain_kernel(int) {}

namespace shapes {
template <int Rank>
__global__ void template_kernel(int) {}
}  // namespace shapes

// The host back end has its own version of this macro, since it cannot find a kernel's name from its address.
#ifndef KERNEL_ADDRESS
#define KERNEL_ADDRESS(kernel) reinterpret_cast<void*>(kernel)
#endif

namespace {

using namespace plan;
using shapes::template_kernel;
using workload::Buffer;
using workload::Gpu;
using workload::Stream;

std::map<long, Gpu> gpus;
// Each thread has its own streams. They last until a step destroys them.
thread_local std::map<std::pair<long, long>, Stream*> streams;

Stream& stream_of(long gpu, long number) {
    Stream*& stream = streams[{gpu, number}];
    Stream::Kind kind = number == NULL_STREAM       ? Stream::NULL_STREAM
                        : number == BLOCKING_STREAM ? Stream::BLOCKING
                                                    : Stream::NON_BLOCKING;
    if (!stream) stream = new Stream(gpus.at(gpu), kind);
    return *stream;
}

dim3 as_dim3(const std::array<unsigned, 3>& size) { return {size[0], size[1], size[2]}; }

bool is_plain_kernel(const Step& step) {
    if (step.action == "kernel" || step.action == "template-kernel") return step.action == "kernel";
    throw BadArgument("a graph takes only kernels, and not the step \"" + step.action + "\"");
}

void launch(const Step& step, const Stream& stream) {
    if (is_plain_kernel(step)) LAUNCH(stream, plain_kernel, as_dim3(step.blocks), as_dim3(step.threads), 0);
    else LAUNCH(stream, template_kernel<3>, as_dim3(step.blocks), as_dim3(step.threads), 0);
}

hipGraph_t captured_graph(const Steps& nodes, Stream& stream, std::vector<Stream::Launch>& kernels) {
    hipStream_t handle = stream.handle();
    hipGraph_t graph = nullptr;
    if (!handle) throw BadArgument("HIP cannot capture the null stream, so the step \"graph\" needs another stream");
    HIP_CHECK(hipStreamBeginCapture(handle, hipStreamCaptureModeRelaxed), {"stream", handle},
              {"mode", hipStreamCaptureModeRelaxed});
    stream.capture_into(&kernels);
    for (const Step& node : nodes)
        for (long round = 0; round < node.times; ++round) launch(node, stream);
    stream.capture_into(nullptr);
    HIP_CHECK(hipStreamEndCapture(handle, &graph), {"stream", handle});
    return graph;
}

// Each node depends on the one before it.
hipGraph_t built_graph(const Steps& nodes, std::vector<Stream::Launch>& kernels) {
    hipGraph_t graph = nullptr;
    hipGraphNode_t latest = nullptr;
    int argument = 0;
    void* arguments[] = {&argument};
    HIP_CHECK(hipGraphCreate(&graph, 0), {"flags", 0});
    for (const Step& node : nodes) {
        hipKernelNodeParams kernel = {};
        bool is_plain = is_plain_kernel(node);
        kernel.func = is_plain ? KERNEL_ADDRESS(plain_kernel) : KERNEL_ADDRESS(template_kernel<3>);
        kernel.gridDim = as_dim3(node.blocks);
        kernel.blockDim = as_dim3(node.threads);
        kernel.kernelParams = arguments;
        for (long round = 0; round < node.times; ++round) {
            hipGraphNode_t before = latest;
            size_t count = before ? 1 : 0;
            HIP_CHECK(hipGraphAddKernelNode(&latest, graph, before ? &before : nullptr, count, &kernel),
                      {"graph", graph}, {"numDependencies", count});
            kernels.push_back({is_plain ? "plain_kernel" : "template_kernel", kernel.gridDim, kernel.blockDim, 0});
        }
    }
    return graph;
}

void run_graph(const Step& step, Stream& stream) {
    hipStream_t handle = stream.handle();
    hipGraphExec_t executable = nullptr;
    std::vector<Stream::Launch> kernels;
    stream.gpu().select();
    hipGraph_t graph =
        step.action == "graph" ? captured_graph(step.steps, stream, kernels) : built_graph(step.steps, kernels);
    HIP_CHECK(hipGraphInstantiateWithFlags(&executable, graph, 0), {"graph", graph}, {"flags", 0});
    for (long round = 0; round < step.count; ++round) {
        HIP_CHECK(hipGraphLaunch(executable, handle), {"graphExec", executable}, {"stream", handle});
        for (size_t node = 0; node < kernels.size(); ++node) stream.record_kernel(kernels[node], node);
    }
    stream.wait();
    HIP_CHECK(hipGraphExecDestroy(executable), {"graphExec", executable});
    HIP_CHECK(hipGraphDestroy(graph), {"graph", graph});
}

// Allocates a buffer that is never freed, because a plan need not wait for its copies.
const Buffer& lasting(const Gpu* gpu, size_t bytes) {
    return *new Buffer(gpu ? Buffer::on(*gpu, bytes) : Buffer::pinned(bytes));
}

void copy(const Stream& stream, const Gpu* source, const Gpu* destination, size_t bytes) {
    const Buffer &from = lasting(source, bytes), &to = lasting(destination, bytes);
    stream.copy(to, from);
}

// Makes a 2D copy whose pitch is twice its width.
void copy_rectangle(const Stream& stream, const Gpu* source, const Gpu* destination, size_t width, size_t height) {
    size_t pitch = 2 * width;
    const Buffer &from = lasting(source, pitch * height), &to = lasting(destination, pitch * height);
    void *dst = to.data(), *src = from.data();
    hipMemcpyKind kind = kind_of_copy(to, from);
    HIP_CHECK(hipMemcpy2DAsync(dst, pitch, src, pitch, width, height, kind, stream.handle()), {"dst", dst},
              {"dpitch", pitch}, {"src", src}, {"spitch", pitch}, {"width", width}, {"height", height}, {"kind", kind},
              {"stream", stream.handle()});
    workload::record_copy(workload::latest_call, "runtime", from.place(), to.place(), src, dst, width * height,
                          stream.handle(), stream.gpu().pci);
}

// `hipMemcpy` uses the null stream, and returns when the copy is done.
void copy_and_block(const Gpu& gpu, bool to_gpu, size_t bytes) {
    const Buffer &from = lasting(to_gpu ? nullptr : &gpu, bytes), &to = lasting(to_gpu ? &gpu : nullptr, bytes);
    void *dst = to.data(), *src = from.data();
    hipMemcpyKind kind = kind_of_copy(to, from);
    HIP_CHECK(hipMemcpy(dst, src, bytes, kind), {"dst", dst}, {"src", src}, {"sizeBytes", bytes}, {"kind", kind});
    workload::record_copy(workload::latest_call, "runtime", from.place(), to.place(), src, dst, bytes, nullptr, gpu.pci);
}

void set_memory(const Stream& stream, size_t bytes) {
    constexpr int VALUE = 7;
    void* dst = lasting(&stream.gpu(), bytes).data();
    HIP_CHECK(hipMemsetAsync(dst, VALUE, bytes, stream.handle()), {"dst", dst}, {"value", VALUE}, {"sizeBytes", bytes},
              {"stream", stream.handle()});
}

void copy_pageable(const Stream& stream, size_t bytes, bool to_gpu) {
    const Buffer& buffer = lasting(&stream.gpu(), bytes);
    void *src = std::calloc(bytes, 1), *dst = buffer.data();
    const char *source = workload::HOST, *destination = buffer.place();
    if (!to_gpu) std::swap(src, dst), std::swap(source, destination);
    hipMemcpyKind kind = to_gpu ? hipMemcpyHostToDevice : hipMemcpyDeviceToHost;
    HIP_CHECK(hipMemcpyAsync(dst, src, bytes, kind, stream.handle()), {"dst", dst}, {"src", src}, {"sizeBytes", bytes},
              {"kind", kind}, {"stream", stream.handle()});
    workload::record_copy(workload::latest_call, "runtime", source, destination, src, dst, bytes, stream.handle(),
                          stream.gpu().pci);
}

// Records an event on `stream`, and makes the stream `waiting` wait for it. If that is null, the thread waits.
void pass_event(const Stream& stream, const Stream* waiting) {
    hipEvent_t event = nullptr;
    stream.gpu().select();
    HIP_CHECK(hipEventCreate(&event));
    HIP_CHECK(hipEventRecord(event, stream.handle()), {"event", event}, {"stream", stream.handle()});
    if (waiting) {
        hipStream_t other = waiting->handle();
        HIP_CHECK(hipStreamWaitEvent(other, event, 0), {"stream", other}, {"event", event}, {"flags", 0});
    } else {
        HIP_CHECK(hipEventSynchronize(event), {"event", event});
    }
    HIP_CHECK(hipEventDestroy(event), {"event", event});
}

template <class Call>
void must_fail(const Step& step, Call call) {
    try {
        call();
    } catch (const Failure&) {
        static_cast<void>(HIP_TRY(hipGetLastError()));
        return;
    }
    throw Failure("expected HIP to refuse the call of the step \"" + step.action + "\", but it succeeded");
}

void hold_during(const Steps& steps, const Buffer&) { run(steps); }

}  // namespace

const char* const plan::FOLDER = "";

// Every step has a GPU number, which defaults to 0, so the first GPU is always opened.
void plan::prepare_gpus(const Steps& steps) {
    std::set<std::pair<long, long>> peers;
    any_step(steps, [&](const Step& step) {
        gpus.try_emplace(step.gpu, step.gpu);
        if (step.action == "copy-to-peer") gpus.try_emplace(step.peer, step.peer), peers.emplace(step.gpu, step.peer);
        return false;
    });
    for (auto [gpu, peer] : peers)
        if (gpus.at(gpu).can_reach(gpus.at(peer))) gpus.at(gpu).enable_access_to(gpus.at(peer));
}

void plan::wait_for_own_streams() {
    for (const auto& entry : streams) entry.second->wait();
}

void plan::run_on_gpu(const Step& step) {
    const std::string& action = step.action;
    if (!gpus.count(step.gpu)) throw BadArgument("a child process cannot run the step \"" + action + "\"");
    const Gpu& gpu = gpus.at(step.gpu);
    auto stream = [&]() -> Stream& { return stream_of(step.gpu, step.stream); };
    void* memory = nullptr;

    if (action == "kernel" || action == "template-kernel") launch(step, stream());
    else if (action == "graph" || action == "built-graph") run_graph(step, stream());
    else if (action == "copy-to-gpu") copy(stream(), nullptr, &gpu, step.bytes);
    else if (action == "copy-to-host") copy(stream(), &gpu, nullptr, step.bytes);
    else if (action == "copy-within-gpu") copy(stream(), &gpu, &gpu, step.bytes);
    else if (action == "copy-to-peer") copy(stream(), &gpu, &gpus.at(step.peer), step.bytes);
    else if (action == "copy-from-pageable") copy_pageable(stream(), step.bytes, true);
    else if (action == "copy-to-pageable") copy_pageable(stream(), step.bytes, false);
    else if (action == "copy-2d-to-gpu") copy_rectangle(stream(), nullptr, &gpu, step.bytes, step.rows);
    else if (action == "copy-2d-to-host") copy_rectangle(stream(), &gpu, nullptr, step.bytes, step.rows);
    else if (action == "copy-2d-within-gpu") copy_rectangle(stream(), &gpu, &gpu, step.bytes, step.rows);
    else if (action == "blocking-copy-to-gpu") copy_and_block(gpu, true, step.bytes);
    else if (action == "blocking-copy-to-host") copy_and_block(gpu, false, step.bytes);
    else if (action == "memset") set_memory(stream(), step.bytes);
    else if (action == "allocate") hold_during(step.steps, Buffer::on(gpu, step.bytes));
    else if (action == "allocate-fine-grained") hold_during(step.steps, Buffer::on(gpu, step.bytes, true));
    else if (action == "allocate-pinned") hold_during(step.steps, Buffer::pinned(step.bytes));
    else if (action == "wait") stream().wait();
    else if (action == "wait-for-gpu") gpu.select(), HIP_CHECK(hipDeviceSynchronize());
    else if (action == "wait-for-event") pass_event(stream(), nullptr);
    else if (action == "join-streams") {
        const Stream& first = stream();
        pass_event(first, &stream_of(step.gpu, step.stream + 1));
    } else if (action == "destroy-stream") {
        stream().wait();
        delete streams.extract({step.gpu, step.stream}).mapped();
    } else if (action == "fail-device") must_fail(step, [] { HIP_CHECK(hipSetDevice(999), {"deviceId", 999}); });
    else if (action == "fail-allocation") must_fail(step, [&] { HIP_CHECK(hipMalloc(&memory, 1ULL << 50)); });
    else if (action == "fail-free") must_fail(step, [&] { HIP_CHECK(hipFree(&memory), {"ptr", &memory}); });
    else if (action == "fail-launch") must_fail(step, [&own = stream()] { LAUNCH(own, plain_kernel, 1, 2048, 0); });
    else throw BadArgument("the step \"" + action + "\" is unknown, or is not allowed inside another step");
    if (workload::release_failed) throw Failure("a stream or a buffer could not be released");
}

int main(int argc, char** argv) { return interpret(argc, argv); }
