// GEMM in FP8. hipblasGemmEx has no such type, so this goes through hipBLASLt.
#pragma once

#include "gemm.hpp"

#ifndef HARNESS_BACKEND_NVIDIA
#include <hipblaslt/hipblaslt.h>
#endif

namespace stress {

// Returns the GPU's FP8 format, or null if it has none.
inline const Precision* fp8_of(const Gpu& gpu) {
    static constexpr Precision OCP{"FP8", {1, 3, 7, 3}, HIP_R_8F_E4M3};
#ifdef HARNESS_BACKEND_NVIDIA
    return gpu.properties.major * 10 + gpu.properties.minor >= 89 ? &OCP : nullptr;
#else
    static constexpr Precision FNUZ{"FP8", {1, 3, 8, 3}, HIP_R_8F_E4M3_FNUZ};
    auto is = [&](const char* family) { return gpu.architecture().rfind(family, 0) == 0; };
    return is("gfx94") ? &FNUZ : is("gfx95") || is("gfx12") ? &OCP : nullptr;
#endif
}

inline void test_fp8_gemm(Station& station, int size, double seconds) {
    const Precision* fp8 = fp8_of(station.gpu);
    if (!fp8) return station.report("FP8", "left out: " + station.gpu.architecture() + " has no FP8");
    if (interrupted()) return;
    ledger.note_library("hipBLASLt");
    Product product(station, fp8->name, fp8->encoding, size);
    Buffer workspace = Buffer::on(station.gpu, 128 * MiB);

    Owned<hipblasLtHandle_t, hipblasLtDestroy> library;
    Owned<hipblasLtMatmulDesc_t, hipblasLtMatmulDescDestroy> operation;
    Owned<hipblasLtMatrixLayout_t, hipblasLtMatrixLayoutDestroy> input, output;
    Owned<hipblasLtMatmulPreference_t, hipblasLtMatmulPreferenceDestroy> preference;
    int32_t transpose = HIPBLAS_OP_T;
    uint64_t room = workspace.bytes();
    BLAS_CHECK(hipblasLtCreate(&library.handle));
    BLAS_CHECK(hipblasLtMatmulDescCreate(&operation.handle, HIPBLAS_COMPUTE_32F, HIP_R_32F));
    BLAS_CHECK(hipblasLtMatmulDescSetAttribute(operation, HIPBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));
    BLAS_CHECK(hipblasLtMatrixLayoutCreate(&input.handle, fp8->type, size, size, size));
    BLAS_CHECK(hipblasLtMatrixLayoutCreate(&output.handle, HIP_R_32F, size, size, size));
    BLAS_CHECK(hipblasLtMatmulPreferenceCreate(&preference.handle));
    BLAS_CHECK(hipblasLtMatmulPreferenceSetAttribute(preference, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room,
                                                     sizeof room));

    hipblasLtMatmulHeuristicResult_t best{};
    int found = 0;
    hipblasStatus_t status =
        hipblasLtMatmulAlgoGetHeuristic(library, operation, input, input, output, output, preference, 1, &best, &found);
    if (status != HIPBLAS_STATUS_SUCCESS || found == 0)
        return station.report("FP8",
                              format("left out: the library offers no kernel (%s)", hipblasStatusToString(status)));

    const float alpha = 1, beta = 0;
    product.run(seconds, [&] {
        BLAS_CHECK(hipblasLtMatmul(library, operation, &alpha, product.a.data(), input, product.b.data(), input, &beta,
                                   product.c.data(), output, product.c.data(), output, &best.algo, workspace.data(),
                                   room, station.stream.handle()));
    });
}

}  // namespace stress
