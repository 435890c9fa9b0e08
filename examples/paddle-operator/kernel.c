/* ctypes loads this, so it needs no Python headers. */
#include <cublasLt.h>
#include <xpu/xdnn.h>

int multiply_add(int a, int b, int c) { return xpu_add(xblas_gemm(a, b), c); }
