// MKL, inside PyTorch, keeps its fastest code for processors that this calls Intel's. The demo and the
// benchmarks load it first, so that PyTorch is at its best on AMD's too.
extern "C" __attribute__((visibility("default"))) int mkl_serv_intel_cpu_true() { return 1; }
