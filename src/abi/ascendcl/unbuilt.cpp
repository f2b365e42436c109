// torch_npu binds these when it is imported, so they must exist. Each fails by name when it is called.
#include "abi/ascendcl/entry.h"

using namespace foothill;

// No header declares them and they read no argument, so one prototype serves all.
#define UNBUILT(name, feature)                            \
  extern "C" aclError name() {                            \
    return abi::guard(#name, [] { not_built(feature); }); \
  }

UNBUILT(aclmdlInitDump, "Dumping operator data")
UNBUILT(aclmdlSetDump, "Dumping operator data")
UNBUILT(aclmdlFinalizeDump, "Dumping operator data")

UNBUILT(aclrtGetFunctionAddr, "Running a device binary")
UNBUILT(rtGetC2cCtrlAddr, "Running a device binary")
UNBUILT(rtKernelLaunch, "Running a device binary")

UNBUILT(aclrtMemExportToShareableHandle, "Sharing device memory between processes")
UNBUILT(aclrtMemImportFromShareableHandle, "Sharing device memory between processes")
UNBUILT(aclrtMemSetPidToShareableHandle, "Sharing device memory between processes")

UNBUILT(aclrtProcessReport, "Running callbacks on a subscribed thread")

UNBUILT(MsprofGetHashId, "Profiling a device binary")
UNBUILT(MsprofReportAdditionalInfo, "Profiling a device binary")
UNBUILT(MsprofReportApi, "Profiling a device binary")
UNBUILT(MsprofReportCompactInfo, "Profiling a device binary")
UNBUILT(MsprofSysCycleTime, "Profiling a device binary")
