// The binary interface that torch_npu's libop_plugin_atb.so expects. Names of types, the order of members and
// the numbers follow op-plugin:op_plugin/third_party/atb/inc. A parameter struct stops at the last member
// that Foothill reads, and enumerations are plain numbers, since callers cast any value to them.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace atb {

using Status = int32_t;

struct TensorDesc {
  int32_t dtype;
  int32_t format;
  std::array<int64_t, 8> shape;
  uint64_t rank;
};

// It is dense, and has one of the two addresses.
struct Tensor {
  TensorDesc desc;
  void* device_data;
  void* host_data;
  uint64_t bytes;
};

template <class T>
struct SVector {
  size_t capacity;
  size_t size;
  std::array<T, 65> inline_items;
  T* heap_items;
};

struct VariantPack {
  SVector<Tensor> inputs;
  SVector<Tensor> outputs;
};

class Context {
 public:
  virtual ~Context() = default;
  virtual Status SetExecuteStream(void* stream) = 0;
  virtual void* GetExecuteStream() const = 0;
  virtual Status SetAsyncTilingCopyStatus(bool enable) = 0;
  virtual bool GetAsyncTilingCopyStatus() const = 0;
};

class Operation {
 public:
  virtual ~Operation() = default;
  virtual std::string GetName() const = 0;
  virtual Status InferShape(const SVector<TensorDesc>& inputs, SVector<TensorDesc>& outputs) const = 0;
  virtual uint32_t GetInputNum() const = 0;
  virtual uint32_t GetOutputNum() const = 0;
  virtual Status Setup(const VariantPack& pack, uint64_t& workspace_size, Context* context) = 0;
  virtual Status Execute(const VariantPack& pack, uint8_t* workspace, uint64_t workspace_size,
                         Context* context) = 0;
};

Status CreateContext(Context** context);
Status DestroyContext(Context* context);

template <class Param>
Status CreateOperation(const Param& param, Operation** operation);
Status DestroyOperation(Operation* operation);

class Utils {
 public:
  static uint64_t GetTensorSize(const Tensor& tensor);
};

namespace infer {

struct RmsNormParam {
  int32_t layerType;
  alignas(double) int32_t quantType;
  float epsilon;
  double layerNormEps;
  bool rstd;
  int32_t precisionMode;
  int32_t modelType;
  int32_t dynamicQuantType;
};

struct LinearParam {
  bool transposeA;
  bool transposeB;
  bool hasBias;
  int32_t outDataType;
  bool enAccum;
};

struct GroupTopkParam {
  int32_t groupNum;
  int32_t k;
  uint16_t groupMultiFlag;
  uint16_t n;
};

struct PagedAttentionParam {
  int32_t headNum;
  float qkScale;
  int32_t kvHeadNum;
  int32_t maskType;
  bool batchRunStatusEnable;
  int32_t quantType;
  int32_t outDataType;
  bool hasQuantOffset;
  int32_t compressType;
  int32_t calcType;
  int32_t scaleType;
  int32_t inputLayout;
  uint32_t mlaVHeadSize;
};

struct ReshapeAndCacheParam {
  int32_t compressType;
  int32_t kvCacheCfg;
};

struct RopeParam {
  int32_t rotaryCoeff;
  int32_t cosFormat;
};

struct SelfAttentionParam {
  int32_t quantType;
  int32_t outDataType;
  int32_t headNum;
  int32_t kvHeadNum;
  float qScale;
  float qkScale;
  bool batchRunStatusEnable;
  uint32_t isTriuMask;
  int32_t calcType;
  int32_t kernelType;
  int32_t clampType;
  float clampMin;
  float clampMax;
  int32_t maskType;
  int32_t kvcacheCfg;
  int32_t scaleType;
  int32_t inputLayout;
  uint32_t mlaVHeadSize;
  int8_t cacheType;
  uint32_t windowSize;
};

struct ElewiseParam {
  int32_t elewiseType;
};

}  // namespace infer
}  // namespace atb
