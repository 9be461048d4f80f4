// The host back end's hipBLAS: one plain GEMM, C = alpha·op(A)·op(B) + beta·C, with C in FP32 or FP64.
#pragma once

#include <hip/hip_runtime.h>

#include <cstring>

enum hipblasStatus_t { HIPBLAS_STATUS_SUCCESS, HIPBLAS_STATUS_EXECUTION_FAILED, HIPBLAS_STATUS_NOT_SUPPORTED };
enum hipblasOperation_t { HIPBLAS_OP_N, HIPBLAS_OP_T };
enum hipDataType { HIP_R_64F, HIP_R_32F, HIP_R_16F, HIP_R_16BF };
enum hipblasComputeType_t { HIPBLAS_COMPUTE_64F, HIPBLAS_COMPUTE_32F };
enum hipblasGemmAlgo_t { HIPBLAS_GEMM_DEFAULT };
using hipblasHandle_t = hipStream_t*;

namespace host {

inline float float_with_bits(uint32_t bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline double load(const void* values, hipDataType type, size_t index) {
    if (type == HIP_R_64F) return static_cast<const double*>(values)[index];
    if (type == HIP_R_32F) return static_cast<const float*>(values)[index];
    uint32_t bits = static_cast<const uint16_t*>(values)[index];
    if (type == HIP_R_16BF) return float_with_bits(bits << 16);
    return float_with_bits((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112;  // finite values only
}

struct Operand {
    const void* values;
    hipDataType type;
    size_t leading;
    hipblasOperation_t operation;

    double at(size_t row, size_t column) const {
        return load(values, type, operation == HIPBLAS_OP_N ? row + column * leading : column + row * leading);
    }
};

// Each block computes one element of C.
inline void gemm_kernel(Operand a, Operand b, int depth, double alpha, double beta, void* c, hipDataType type,
                        size_t leading) {
    size_t row = blockIdx.x, column = blockIdx.y, index = row + column * leading;
    double sum = 0;
    for (int k = 0; k < depth; ++k) sum += a.at(row, k) * b.at(k, column);
    double value = alpha * sum + (beta == 0 ? 0 : beta * load(c, type, index));
    if (type == HIP_R_64F) static_cast<double*>(c)[index] = value;
    else static_cast<float*>(c)[index] = static_cast<float>(value);
}

}  // namespace host

inline const char* hipblasStatusToString(hipblasStatus_t status) {
    const char* names[] = {"HIPBLAS_STATUS_SUCCESS", "HIPBLAS_STATUS_EXECUTION_FAILED", "HIPBLAS_STATUS_NOT_SUPPORTED"};
    return names[status];
}

inline hipblasStatus_t hipblasCreate(hipblasHandle_t* handle) {
    *handle = new hipStream_t{};
    return HIPBLAS_STATUS_SUCCESS;
}

inline hipblasStatus_t hipblasDestroy(hipblasHandle_t handle) {
    delete handle;
    return HIPBLAS_STATUS_SUCCESS;
}

inline hipblasStatus_t hipblasSetStream(hipblasHandle_t handle, hipStream_t stream) {
    *handle = stream;
    return HIPBLAS_STATUS_SUCCESS;
}

inline hipblasStatus_t hipblasGemmEx(hipblasHandle_t handle, hipblasOperation_t transA, hipblasOperation_t transB,
                                     int m, int n, int k, const void* alpha, const void* A, hipDataType aType, int lda,
                                     const void* B, hipDataType bType, int ldb, const void* beta, void* C,
                                     hipDataType cType, int ldc, hipblasComputeType_t computeType, hipblasGemmAlgo_t) {
    using namespace host;
    if (cType != (computeType == HIPBLAS_COMPUTE_64F ? HIP_R_64F : HIP_R_32F)) return HIPBLAS_STATUS_NOT_SUPPORTED;
    Operand a{A, aType, static_cast<size_t>(lda), transA}, b{B, bType, static_cast<size_t>(ldb), transB};
    least_kernel_nanoseconds = 10'000'000;
    hipLaunchKernelGGL(gemm_kernel, dim3(m, n), dim3(), 0, *handle, a, b, k, load(alpha, cType, 0),
                       load(beta, cType, 0), C, cType, ldc);
    least_kernel_nanoseconds = 0;
    return hipGetLastError() == hipSuccess ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_EXECUTION_FAILED;
}
