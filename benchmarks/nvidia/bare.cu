// Measures the GPU's speed with plain CUDA and cuBLAS loops, which share no code with the workloads.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                \
    if (int status = (call)) {                                     \
        std::fprintf(stderr, "%s gave error %d\n", #call, status); \
        std::exit(1);                                              \
    }

constexpr int N = 8192;
constexpr size_t BYTES = size_t{512} << 20;  // the size of each copy, and of the largest matrix

// Calls `work` in batches of ten for two seconds.
template <class Work>
void report(const char* name, double amount, Work work) {
    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    work();
    double seconds = 0, done = 0;
    while (seconds < 2) {
        float milliseconds;
        CHECK(cudaEventRecord(start));
        for (int repeat = 0; repeat < 10; ++repeat) work();
        CHECK(cudaEventRecord(stop));
        CHECK(cudaEventSynchronize(stop));
        CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
        seconds += milliseconds / 1e3;
        done += 10 * amount;
    }
    std::printf("%s: %.2f\n", name, done / seconds / 1e9);
}

// The data resembles the stress test's, because the data affects a GPU's power draw and therefore its clock.
template <class T>
__global__ void fill(T* matrix, unsigned seed, int largest) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x, mixed = (index + seed) * 2654435761u;
    mixed = (mixed ^ mixed >> 16) * 2246822519u;
    matrix[index] = T(static_cast<float>(static_cast<int>((mixed >> 8) % (2 * largest + 1)) - largest));
}

void *a, *b, *c;

template <class T>
void fill_inputs(int largest) {
    fill<<<N * N / 256, 256>>>(static_cast<T*>(a), 1, largest);
    fill<<<N * N / 256, 256>>>(static_cast<T*>(b), 1u << 30, largest);
}

template <class T, class Scalar = float>
void gemm(const char* name, cudaDataType type) {
    constexpr bool wide = sizeof(Scalar) == 8;
    const Scalar alpha = 1, beta = 0;
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle));
    fill_inputs<T>(31);
    report(name, 2.0 * N * N * N, [&] {
        CHECK(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, N, N, N, &alpha, a, type, N, b, type, N, &beta, c,
                           wide ? CUDA_R_64F : CUDA_R_32F, N, wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                           CUBLAS_GEMM_DEFAULT));
    });
}

void fp8_gemm() {
    const float alpha = 1, beta = 0;
    const int transpose = CUBLAS_OP_T;
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t in, out;
    void* workspace;
    CHECK(cudaMalloc(&workspace, BYTES));
    CHECK(cublasLtCreate(&handle));
    CHECK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    CHECK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));
    CHECK(cublasLtMatrixLayoutCreate(&in, CUDA_R_8F_E4M3, N, N, N));
    CHECK(cublasLtMatrixLayoutCreate(&out, CUDA_R_32F, N, N, N));
    fill_inputs<__nv_fp8_e4m3>(3);
    report("FP8", 2.0 * N * N * N, [&] {
        CHECK(
            cublasLtMatmul(handle, product, &alpha, a, in, b, in, &beta, c, out, c, out, nullptr, workspace, BYTES, 0));
    });
}

int main() {
    void* pinned;
    CHECK(cudaMallocHost(&pinned, BYTES));
    for (void** buffer : {&a, &b, &c}) CHECK(cudaMalloc(buffer, BYTES));
    fill_inputs<double>(31);
    report("H2D", BYTES, [&] { CHECK(cudaMemcpyAsync(c, pinned, BYTES, cudaMemcpyHostToDevice)); });
    report("D2D", BYTES, [&] { CHECK(cudaMemcpyAsync(b, a, BYTES, cudaMemcpyDeviceToDevice)); });
    report("D2H", BYTES, [&] { CHECK(cudaMemcpyAsync(pinned, b, BYTES, cudaMemcpyDeviceToHost)); });
    report("cudaMemcpy", BYTES, [&] { CHECK(cudaMemcpy(b, a, BYTES, cudaMemcpyDeviceToDevice)); });
    gemm<double, double>("FP64", CUDA_R_64F);
    gemm<float>("FP32", CUDA_R_32F);
    gemm<__half>("FP16", CUDA_R_16F);
    gemm<__nv_bfloat16>("BF16", CUDA_R_16BF);
    fp8_gemm();
}
