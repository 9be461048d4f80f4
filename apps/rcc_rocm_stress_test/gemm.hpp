// GEMM in FP64, FP32, FP16 and BF16, through hipBLAS.
#pragma once

#ifndef HARNESS_BACKEND_NVIDIA
#define HIPBLAS_V2  // this selects, in ROCm 6, the only interface that ROCm 7 has
#include <hipblas/hipblas.h>
#endif

#include "product.hpp"

// Without HARNESS_HIPBLAS, the hipBLAS functions are weak symbols, so linking with -lhipblas is enough to use them.
#if defined(HARNESS_HIPBLAS) || defined(HARNESS_BACKEND_HOST)
inline bool is_hipblas_linked() { return true; }
#else
#define MAY_BE_ABSENT(function) extern "C" decltype(function) function __attribute__((weak))
MAY_BE_ABSENT(hipblasCreate);
MAY_BE_ABSENT(hipblasDestroy);
MAY_BE_ABSENT(hipblasSetStream);
MAY_BE_ABSENT(hipblasGemmEx);
MAY_BE_ABSENT(hipblasStatusToString);
inline bool is_hipblas_linked() { return hipblasCreate != nullptr; }
#endif

#define BLAS_CHECK(...) ::stress::check_blas(__VA_ARGS__, #__VA_ARGS__)

namespace stress {

inline void check_blas(hipblasStatus_t status, const char* call) {
    if (status != HIPBLAS_STATUS_SUCCESS)
        throw Failure(
            format("%.*s failed: %s", static_cast<int>(std::strcspn(call, "(")), call, hipblasStatusToString(status)));
}

// Owns a hipBLAS or hipBLASLt object, and destroys it.
template <class Handle, auto destroy>
struct Owned {
    Handle handle{};

    Owned() = default;
    Owned(const Owned&) = delete;
    ~Owned() {
        if (handle && destroy(handle) != HIPBLAS_STATUS_SUCCESS) fail_release("freeing a hipBLAS object failed");
    }
    operator Handle() const { return handle; }
};

// As a template argument, hipblasDestroy itself would not be weak.
inline hipblasStatus_t destroy_blas(hipblasHandle_t blas) { return hipblasDestroy(blas); }

struct Precision {
    const char* name;
    Encoding encoding;
    hipDataType type;
};
constexpr Precision PRECISIONS[] = {
    {"FP64", FP64, HIP_R_64F}, {"FP32", FP32, HIP_R_32F}, {"FP16", FP16, HIP_R_16F}, {"BF16", BF16, HIP_R_16BF}};

inline void test_gemm(Station& station, const Precision& precision, int size, double seconds) {
    if (interrupted()) return;
    ledger.note_library("hipBLAS");
    Product product(station, precision.name, precision.encoding, size);
    Owned<hipblasHandle_t, destroy_blas> blas;
    BLAS_CHECK(hipblasCreate(&blas.handle));
    BLAS_CHECK(hipblasSetStream(blas, station.stream.handle()));

    // alpha and beta are of the compute type.
    const double doubles[] = {1, 0};
    const float floats[] = {1, 0};
    bool wide = product.is_double;
    const void* alpha = wide ? static_cast<const void*>(&doubles[0]) : &floats[0];
    const void* beta = wide ? static_cast<const void*>(&doubles[1]) : &floats[1];
    product.run(seconds, [&] {
        BLAS_CHECK(hipblasGemmEx(blas, HIPBLAS_OP_T, HIPBLAS_OP_N, size, size, size, alpha, product.a.data(),
                                 precision.type, size, product.b.data(), precision.type, size, beta, product.c.data(),
                                 wide ? HIP_R_64F : HIP_R_32F, size, wide ? HIPBLAS_COMPUTE_64F : HIPBLAS_COMPUTE_32F,
                                 HIPBLAS_GEMM_DEFAULT));
    });
}

}  // namespace stress
