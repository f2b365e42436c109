// With TRITON_DEVICE_PRINT=1, Triton's launcher is compiled with this file and four others beside it, which
// Foothill leaves empty. A kernel prints by itself, so closing the tunnel only waits for it.
namespace cce::internal {

struct DebugTunnelData {};

struct DebugTunnel {
  static DebugTunnelData* Open(unsigned /*blocks*/) {
    static DebugTunnelData data;
    return &data;
  }

  // Synchronizing would report a fault, and so take it from the program's own wait.
  static void Close(DebugTunnelData* /*data*/, void* stream) {
    aclrtStreamStatus status = ACL_STREAM_STATUS_NOT_READY;
    while (!cann_stream_is_capturing(stream) && aclrtStreamQuery(stream, &status) == ACL_SUCCESS &&
           status == ACL_STREAM_STATUS_NOT_READY) {
      usleep(100);
    }
  }
};

}  // namespace cce::internal
