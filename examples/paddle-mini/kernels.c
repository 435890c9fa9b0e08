/* One call into each of the four libraries. ctypes loads this, so it needs no Python headers. */
#include <cublasLt.h>
#include <flash_api.h>
#include <xpu/runtime.h>
#include <xpu/xdnn.h>

int device_count(void) { return xpu_device_count(); }
int add(int a, int b) { return xpu_add(a, b); }
int matmul(int a, int b) { return xblas_gemm(a, b); }
int fused_fc(int x) { return xblas_fc_fusion_bfloat16(x); }
int attention(int x) { return xfa_attention(x); }
