// Capturing, replaying and updating graphs.
#include <cstdio>
#include <fstream>
#include "abi/ascendcl/entry.h"
#include "abi/streams.h"
#include "acl/acl_mdl.h"
#include "runtime/graph/capture.h"
#include "runtime/graph/dump.h"

using namespace foothill;
using abi::answer;
using abi::guard;
using abi::stream_of;
using runtime::Capture;

namespace {

runtime::CaptureMode mode_of(int mode) {
  if (mode < ACL_MODEL_RI_CAPTURE_MODE_GLOBAL || mode > ACL_MODEL_RI_CAPTURE_MODE_RELAXED) {
    refuse_runtime_call("mode is {}, but must be 0, 1 or 2.", mode);
  }
  return static_cast<runtime::CaptureMode>(mode);
}

std::shared_ptr<Capture> capture_of(const runtime::Stream& stream) {
  std::shared_ptr<Capture> capture = Capture::of(stream);
  if (!capture) refuse_runtime_call("The stream is not being captured.");
  return capture;
}

}  // namespace

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return guard(__func__, [&] { Capture::begin(*stream_of(stream), mode_of(mode)); });
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* modelRI) {
  return answer(__func__, modelRI, "modelRI", [&] { return Capture::end(*stream_of(stream)); });
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* modelRI) {
  return guard(__func__, [&] {
    const std::shared_ptr<Capture> capture = Capture::of(*stream_of(stream));
    if (status != nullptr) {
      *status = capture ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    }
    if (modelRI != nullptr) *modelRI = capture ? capture->graph() : nullptr;
  });
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
  return answer(__func__, mode, "mode", [&] {
    return static_cast<aclmdlRICaptureMode>(runtime::exchange_thread_capture_mode(mode_of(*mode)));
  });
}

aclError aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream) {
  return guard(__func__, [&] { runtime::graphs().at(modelRI)->replay(*stream_of(stream)); });
}

aclError aclmdlRIDestroy(aclmdlRI modelRI) {
  return guard(__func__, [&] { runtime::Graph::destroy(modelRI); });
}

aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream) {
  return guard(__func__, [&] {
    const auto captured = stream_of(stream);
    capture_of(*captured)->begin_group(*captured);
  });
}

aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* handle) {
  return answer(__func__, handle, "handle", [&] {
    const auto captured = stream_of(stream);
    return capture_of(*captured)->end_group(*captured);
  });
}

aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp handle) {
  return guard(__func__, [&] { runtime::begin_update(*stream_of(stream), handle); });
}

aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream) {
  return guard(__func__, [&] { runtime::end_update(*stream_of(stream)); });
}

aclError aclmdlRIGetId(aclmdlRI modelRI, uint32_t* modelRIId) {
  return answer(__func__, modelRIId, "modelRIId", [&] { return runtime::graphs().at(modelRI)->id(); });
}

aclError aclmdlRIDebugPrint(aclmdlRI modelRI) {
  return guard(__func__, [&] { std::fputs(dump(*runtime::graphs().at(modelRI)).c_str(), stderr); });
}

// The flag asks for the arguments of a card's kernels too.
aclError aclmdlRIDebugJsonPrint(aclmdlRI modelRI, const char* path, uint32_t /*flags*/) {
  return guard(__func__, [&] {
    const std::string json = dump(*runtime::graphs().at(modelRI));
    if (!(std::ofstream(&abi::pointee(path, "path")) << json << std::flush))
      fail(Status::invalid_file, "'{}' cannot be written.", path);
  });
}
