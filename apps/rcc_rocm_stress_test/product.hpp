// A square matrix product C = Aᵀ·B whose right answer is known exactly.
//
// A and B hold small integers, and C is at least FP32. The sums are therefore exact in any order, and the check needs
// no tolerance that could hide an error.
#pragma once

#include "station.hpp"

// An IEEE-like binary format.
struct Encoding {
    int bytes, mantissa_bits, exponent_bias;
    int largest;  // the largest integer that the matrices hold
};
constexpr Encoding FP64{8, 52, 1023, 31}, FP32{4, 23, 127, 31}, FP16{2, 10, 15, 31}, BF16{2, 7, 127, 31};

__host__ __device__ inline int matrix_element(uint32_t seed, size_t index, int largest) {
    uint32_t mixed = workload::pattern(seed, workload::pattern(seed, index));
    return static_cast<int>(mixed % (2 * largest + 1)) - largest;
}

__device__ inline uint64_t encode(int value, Encoding encoding) {
    if (value == 0) return 0;
    uint64_t sign = value < 0, magnitude = sign ? -value : value, exponent = 0;
    while (magnitude >> (exponent + 1)) ++exponent;
    uint64_t fraction = (magnitude - (uint64_t{1} << exponent)) << (encoding.mantissa_bits - exponent);
    return sign << (8 * encoding.bytes - 1) | (exponent + encoding.exponent_bias) << encoding.mantissa_bits | fraction;
}

__global__ void matrix_kernel(uint8_t* matrix, size_t count, uint32_t seed, Encoding encoding) {
    sweep(count, [&](size_t index) {
        uint64_t bits = encode(matrix_element(seed, index, encoding.largest), encoding);
        for (int byte = 0; byte < encoding.bytes; ++byte) matrix[index * encoding.bytes + byte] = bits >> (8 * byte);
    });
}

namespace stress {

class Product {
  public:
    const int size;
    const bool is_double;
    const Buffer a, b, c;

    Product(Station& station, const char* name, Encoding encoding, int size)
        : size(size),
          is_double(encoding.bytes == 8),
          a(Buffer::on(station.gpu, elements() * encoding.bytes)),
          b(Buffer::on(station.gpu, elements() * encoding.bytes)),
          c(Buffer::on(station.gpu, elements() * (is_double ? 8 : 4))),
          station_(station),
          name_(name),
          largest_(encoding.largest) {
        const Stream& stream = station.stream;
        LAUNCH(stream, matrix_kernel, station.blocks, SWEEP_THREADS, a.data<uint8_t>(), elements(), SEED_A, encoding);
        LAUNCH(stream, matrix_kernel, station.blocks, SWEEP_THREADS, b.data<uint8_t>(), elements(), SEED_B, encoding);
        // C is overwritten first, because it may reuse memory that holds another precision's correct result.
        LAUNCH(stream, fill_kernel, station.blocks, SWEEP_THREADS, c.data<uint32_t>(), c.bytes() / 4, 0);
    }

    // Multiplies for about `seconds`, in batches that keep the GPU busy, and then checks and reports the result.
    template <class Multiply>
    void run(double seconds, Multiply multiply) const {
        constexpr double BATCH_SECONDS = 0.1;
        multiply();  // the first call makes the library load its code
        double once = station_.timer.measure(multiply);
        int batch = static_cast<int>(std::clamp(BATCH_SECONDS / once, 1.0, 1000.0));
        Rate rate;
        for (double end = now() + seconds; rate.amount == 0 || (now() < end && !interrupted());)
            rate.add(2.0 * size * elements() * batch, station_.timer.measure([&] {
                for (int count = 0; count < batch; ++count) multiply();
            }));
        spot_check();
        station_.report(name_, format("Performance: %.2f GFLOPS", rate.giga_per_second()));
        const Gpu& gpu = station_.gpu;
        ledger.measure("gemm", rate.giga_per_second(), "GFLOPS",
                       {{"gpu", gpu.pci}, {"model", gpu.model()}, {"precision", name_}, {"size", format("%d", size)}});
    }

  private:
    static constexpr uint32_t SEED_A = 1, SEED_B = 2;

    size_t elements() const { return static_cast<size_t>(size) * size; }

    // Checks the first element, the last, and some in between.
    void spot_check() const {
        constexpr size_t SPOTS = 256;
        Buffer result = Buffer::pinned(c.bytes());
        station_.stream.copy_and_wait(result, c);
        for (size_t spot = 0; spot < SPOTS; ++spot) {
            size_t index = spot == 0 ? 0 : spot == 1 ? elements() - 1 : pattern(3, spot) % elements();
            size_t row = index % size, column = index / size;
            int expected = 0;
            for (int k = 0; k < size; ++k)
                expected += matrix_element(SEED_A, row * size + k, largest_) *
                            matrix_element(SEED_B, column * size + k, largest_);
            double got = is_double ? result.data<double>()[index] : result.data<float>()[index];
            if (got != expected)
                throw Failure(format("wrong result in GPU %d's %s GEMM at row %zu, column %zu: expected %d, got %.10g",
                                     station_.gpu.index, name_, row, column, expected, got));
        }
    }

    Station& station_;
    const char* name_;
    int largest_;
};

}  // namespace stress
