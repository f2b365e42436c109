// torchair binds these when it is imported. Its reduce-overhead mode calls none; its default mode needs the
// vendor's graph engine, and so fails here by name. The names are those that its libraries leave undefined.
#include <stdexcept>

#include "abi/guard.h"
#include "base/error.h"

using namespace foothill;

namespace {

// The interface is C++, and torchair turns an exception into Python's.
[[noreturn]] void lack_graph_engine() {
  throw std::runtime_error(
      "The graph engine (GE) is not built in Foothill. Use torchair's mode=\"reduce-overhead\", or the back "
      "end "
      "\"npugraph_ex\" or \"inductor\".");
}

int32_t lack(std::string_view call) {
  return abi::guard(call, [] { not_built("A channel or dump of the graph engine"); });
}

}  // namespace

// No header declares them and they read no argument, so one prototype serves each kind.
#define GE(symbol) \
  extern "C" void symbol() { lack_graph_engine(); }
#define FAILS(name) \
  extern "C" int32_t name() { return lack(#name); }
#define GIVES_NULL(name)    \
  extern "C" void* name() { \
    lack(#name);            \
    return nullptr;         \
  }

// clang-format off
GE(_ZN2ge10GEFinalizeEv)
GE(_ZN2ge10TensorDesc11SetDataTypeENS_8DataTypeE)
GE(_ZN2ge10TensorDesc12SetPlacementENS_9PlacementE)
GE(_ZN2ge10TensorDesc14SetOriginShapeERKNS_5ShapeE)
GE(_ZN2ge10TensorDesc15SetOriginFormatENS_6FormatE)
GE(_ZN2ge10TensorDesc9SetFormatENS_6FormatE)
GE(_ZN2ge10TensorDescC1Ev)
GE(_ZN2ge12AscendStringC1EPKc)
GE(_ZN2ge12GEInitializeERKSt3mapINS_12AscendStringES1_St4lessIS1_ESaISt4pairIKS1_S1_EEE)
GE(_ZN2ge13GEGetErrorMsgEv)
GE(_ZN2ge13GetFormatNameENS_6FormatE)
GE(_ZN2ge15OperatorFactory14CreateOperatorEPKcS2_)
GE(_ZN2ge15OperatorFactory9IsExistOpEPKc)
GE(_ZN2ge17GEGetWarningMsgV2Ev)
GE(_ZN2ge5Graph28LoadFromSerializedModelArrayEPKvm)
GE(_ZN2ge5Graph8CopyFromERKS0_)
GE(_ZN2ge5GraphC1EPKc)
GE(_ZN2ge5ShapeC1ERKSt6vectorIlSaIlEE)
GE(_ZN2ge6Tensor11SetDataTypeERKNS_8DataTypeE)
GE(_ZN2ge6Tensor11SetShapeDimEml)
GE(_ZN2ge6Tensor12SetPlacementERKNS_9PlacementE)
GE(_ZN2ge6Tensor13SetTensorDescERKNS_10TensorDescE)
GE(_ZN2ge6Tensor14SetShapeDimNumEm)
GE(_ZN2ge6Tensor17SetOriginShapeDimEml)
GE(_ZN2ge6Tensor20SetOriginShapeDimNumEm)
GE(_ZN2ge6Tensor7GetDataEv)
GE(_ZN2ge6Tensor7SetDataEPhmRKSt8functionIFvS1_EE)
GE(_ZN2ge6Tensor9ResetDataEPhmRKSt8functionIFvS1_EE)
GE(_ZN2ge6Tensor9ResetDataEv)
GE(_ZN2ge6Tensor9SetFormatERKNS_6FormatE)
GE(_ZN2ge6TensorC1Ev)
GE(_ZN2ge7Session11RemoveGraphEj)
GE(_ZN2ge7Session12CompileGraphEj)
GE(_ZN2ge7Session23GetCompiledGraphSummaryEj)
GE(_ZN2ge7Session23RunGraphWithStreamAsyncEjPvRKSt6vectorINS_6TensorESaIS3_EERS5_)
GE(_ZN2ge7Session23SetGraphConstMemoryBaseEjPKvm)
GE(_ZN2ge7Session28UpdateGraphFeatureMemoryBaseEjPKvm)
GE(_ZN2ge7Session30SetGraphFixedFeatureMemoryBaseEjPKvm)
GE(_ZN2ge7Session39UpdateGraphRefreshableFeatureMemoryBaseEjPKvm)
GE(_ZN2ge7Session8AddGraphEjRKNS_5GraphERKSt3mapINS_12AscendStringES5_St4lessIS5_ESaISt4pairIKS5_S5_EEE)
GE(_ZN2ge7Session8RunGraphEjRKSt6vectorINS_6TensorESaIS2_EERS4_)
GE(_ZN2ge7SessionC1ERKSt3mapINS_12AscendStringES2_St4lessIS2_ESaISt4pairIKS2_S2_EEE)
GE(_ZN2ge7SessionD1Ev)
GE(_ZN2ge8Operator15UpdateInputDescEPKcRKNS_10TensorDescE)
GE(_ZNK2ge10TensorDesc11GetDataTypeEv)
GE(_ZNK2ge10TensorDesc12GetPlacementEv)
GE(_ZNK2ge10TensorDesc8GetShapeEv)
GE(_ZNK2ge10TensorDesc9GetFormatEv)
GE(_ZNK2ge12AscendString9GetStringEv)
GE(_ZNK2ge12AscendStringeqERKS0_)
GE(_ZNK2ge12AscendStringltERKS0_)
GE(_ZNK2ge20CompiledGraphSummary15GetOutputDtypesERSt6vectorINS_8DataTypeESaIS2_EE)
GE(_ZNK2ge20CompiledGraphSummary15GetOutputShapesERSt6vectorINS_5ShapeESaIS2_EE)
GE(_ZNK2ge20CompiledGraphSummary18GetConstMemorySizeERm)
GE(_ZNK2ge20CompiledGraphSummary20GetFeatureMemorySizeERm)
GE(_ZNK2ge20CompiledGraphSummary25GetFixedFeatureMemorySizeERm)
GE(_ZNK2ge20CompiledGraphSummary31GetFeatureMemoryBaseRefreshableERb)
GE(_ZNK2ge20CompiledGraphSummary8IsStaticEv)
GE(_ZNK2ge5GNode7GetTypeERNS_12AscendStringE)
GE(_ZNK2ge5Graph10SaveToFileEPKc)
GE(_ZNK2ge5Graph11GetAllNodesEv)
GE(_ZNK2ge5Shape7GetDimsEv)
GE(_ZNK2ge6Tensor11GetDataTypeEv)
GE(_ZNK2ge6Tensor11GetShapeDimEm)
GE(_ZNK2ge6Tensor12GetPlacementEv)
GE(_ZNK2ge6Tensor13GetTensorDescEv)
GE(_ZNK2ge6Tensor14GetShapeDimNumEv)
GE(_ZNK2ge6Tensor20GetOriginShapeDimNumEv)
GE(_ZNK2ge6Tensor7GetDataEv)
GE(_ZNK2ge6Tensor9GetFormatEv)
GE(_ZNK2ge7Session25RegisterExternalAllocatorEPKvSt10shared_ptrINS_9AllocatorEE)
GE(_ZNK2ge8Operator25GetAllIrAttrNamesAndTypesERSt3mapINS_12AscendStringES2_St4lessIS2_ESaISt4pairIKS2_S2_EEE)
// clang-format on

FAILS(aclopStartDumpArgs)
FAILS(aclopStopDumpArgs)
FAILS(acltdtDestroyChannel)
FAILS(acltdtDestroyDataset)
FAILS(acltdtGetDimsFromItem)
FAILS(acltdtReceiveTensor)

GIVES_NULL(acltdtCreateChannelWithCapacity)
GIVES_NULL(acltdtCreateDataset)
GIVES_NULL(acltdtGetDataAddrFromItem)
GIVES_NULL(acltdtGetDataItem)
GIVES_NULL(acltdtGetDataSizeFromItem)
GIVES_NULL(acltdtGetDataTypeFromItem)
GIVES_NULL(acltdtGetDatasetSize)
GIVES_NULL(acltdtGetDimNumFromItem)
