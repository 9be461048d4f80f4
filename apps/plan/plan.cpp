// The interpreter of plans, with the steps that make HIP calls.
#include "../common/gpu.hpp"
#include "interpreter.hpp"

// The emulator is slow, and only the launch is of interest, so the kernels do nothing.
__global__ void plain_kernel(int) {}

namespace shapes {
template <int Rank>
__global__ void template_kernel(int) {}
}  // namespace shapes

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
    if (!stream) stream = new Stream(gpus.at(gpu));
    return *stream;
}

void launch(const Step& step, const Stream& stream) {
    dim3 blocks(step.blocks[0], step.blocks[1], step.blocks[2]);
    dim3 threads(step.threads[0], step.threads[1], step.threads[2]);
    if (step.action == "kernel") LAUNCH(stream, plain_kernel, blocks, threads, 0);
    else if (step.action == "template-kernel") LAUNCH(stream, template_kernel<3>, blocks, threads, 0);
    else throw BadArgument("a graph takes only kernels, and not the step \"" + step.action + "\"");
}

void run_graph(const Step& step, Stream& stream) {
    hipStream_t handle = stream.handle();
    hipGraph_t graph = nullptr;
    hipGraphExec_t executable = nullptr;
    std::vector<Stream::Launch> captured;
    stream.gpu().select();
    HIP_CHECK(hipStreamBeginCapture(handle, hipStreamCaptureModeRelaxed), {"stream", handle});
    stream.capture_into(&captured);
    for (const Step& node : step.steps)
        for (long round = 0; round < node.times; ++round) launch(node, stream);
    stream.capture_into(nullptr);
    HIP_CHECK(hipStreamEndCapture(handle, &graph), {"stream", handle});
    HIP_CHECK(hipGraphInstantiateWithFlags(&executable, graph, 0));
    for (long round = 0; round < step.count; ++round) {
        HIP_CHECK(hipGraphLaunch(executable, handle), {"stream", handle});
        for (const Stream::Launch& node : captured) stream.record_kernel(node);
    }
    stream.wait();
    HIP_CHECK(hipGraphExecDestroy(executable));
    HIP_CHECK(hipGraphDestroy(graph));
}

// Nobody need wait for a copy, so its buffers are never freed.
const Buffer& lasting(const Gpu* gpu, size_t bytes) {
    return *new Buffer(gpu ? Buffer::on(*gpu, bytes) : Buffer::pinned(bytes));
}

void copy(const Stream& stream, const Gpu* source, const Gpu* destination, size_t bytes) {
    const Buffer &from = lasting(source, bytes), &to = lasting(destination, bytes);
    stream.copy(to, from);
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

// With no other stream to wait for the event, the thread does.
void pass_event(const Stream& stream, const Stream* waiting) {
    hipEvent_t event = nullptr;
    stream.gpu().select();
    HIP_CHECK(hipEventCreate(&event));
    HIP_CHECK(hipEventRecord(event, stream.handle()), {"event", event}, {"stream", stream.handle()});
    if (hipStream_t other = waiting ? waiting->handle() : nullptr) {
        HIP_CHECK(hipStreamWaitEvent(other, event, 0), {"stream", other}, {"event", event});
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
    throw Failure("expected HIP to refuse the call of the step \"" + step.action + "\", and it did not");
}

void hold_during(const Steps& steps, const Buffer&) { run(steps); }

}  // namespace

const char* const plan::FOLDER = "";

// Every step has a GPU's number, so the first GPU is always opened.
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
    if (!gpus.count(step.gpu)) throw BadArgument("a child process cannot take the step \"" + action + "\"");
    const Gpu& gpu = gpus.at(step.gpu);
    auto stream = [&]() -> Stream& { return stream_of(step.gpu, step.stream); };
    void* memory = nullptr;

    if (action == "kernel" || action == "template-kernel") launch(step, stream());
    else if (action == "graph") run_graph(step, stream());
    else if (action == "copy-to-gpu") copy(stream(), nullptr, &gpu, step.bytes);
    else if (action == "copy-to-host") copy(stream(), &gpu, nullptr, step.bytes);
    else if (action == "copy-within-gpu") copy(stream(), &gpu, &gpu, step.bytes);
    else if (action == "copy-to-peer") copy(stream(), &gpu, &gpus.at(step.peer), step.bytes);
    else if (action == "copy-from-pageable") copy_pageable(stream(), step.bytes, true);
    else if (action == "copy-to-pageable") copy_pageable(stream(), step.bytes, false);
    else if (action == "allocate") hold_during(step.steps, Buffer::on(gpu, step.bytes));
    else if (action == "allocate-fine-grained") hold_during(step.steps, Buffer::on(gpu, step.bytes, true));
    else if (action == "allocate-pinned") hold_during(step.steps, Buffer::pinned(step.bytes));
    else if (action == "wait") stream().wait();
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
    else throw BadArgument("the step \"" + action + "\" is unknown, or is not allowed inside another");
    if (workload::release_failed) throw Failure("a stream or a buffer could not be released");
}

int main(int argc, char** argv) { return interpret(argc, argv); }
