/* The descriptors, buffers and attributes that by-name operators take. */
#ifndef FOOTHILL_ACL_ACL_OP_H_
#define FOOTHILL_ACL_ACL_OP_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct aclopAttr aclopAttr;

typedef enum { ACL_ENGINE_SYS, ACL_ENGINE_AICORE, ACL_ENGINE_VECTOR } aclopEngineType;

/* A dense tensor. ACL_DT_UNDEFINED stands for an optional input that is left out. */
aclTensorDesc* aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t* dims, aclFormat format);
void aclDestroyTensorDesc(const aclTensorDesc* desc);
void aclSetTensorDescName(aclTensorDesc* desc, const char* name);
const char* aclGetTensorDescName(aclTensorDesc* desc);
/* These two describe the storage. */
aclError aclSetTensorFormat(aclTensorDesc* desc, aclFormat format);
aclError aclSetTensorShape(aclTensorDesc* desc, int numDims, const int64_t* dims);
/* Marks an input whose buffer is host memory, which is read during the call. */
aclError aclSetTensorPlaceMent(aclTensorDesc* desc, aclMemType placement);
/* Copies an input's value from host memory. Its buffer is then not read. */
aclError aclSetTensorConst(aclTensorDesc* desc, void* dataBuffer, size_t length);
aclDataType aclGetTensorDescType(const aclTensorDesc* desc);
aclFormat aclGetTensorDescFormat(const aclTensorDesc* desc);
size_t aclGetTensorDescNumDims(const aclTensorDesc* desc);
aclError aclGetTensorDescDimV2(const aclTensorDesc* desc, size_t index, int64_t* dimSize);
/* -1 after a failure. */
int64_t aclGetTensorDescDim(const aclTensorDesc* desc, size_t index);
size_t aclDataTypeSize(aclDataType dataType);
size_t aclGetTensorDescElementCount(const aclTensorDesc* desc);
size_t aclGetTensorDescSize(const aclTensorDesc* desc);

aclDataBuffer* aclCreateDataBuffer(void* data, size_t size);
aclError aclDestroyDataBuffer(const aclDataBuffer* buffer);
aclError aclUpdateDataBuffer(aclDataBuffer* buffer, void* data, size_t size);
void* aclGetDataBufferAddr(const aclDataBuffer* buffer);
size_t aclGetDataBufferSizeV2(const aclDataBuffer* buffer);

aclopAttr* aclopCreateAttr(void);
void aclopDestroyAttr(const aclopAttr* attr);
aclError aclopSetAttrBool(aclopAttr* attr, const char* name, uint8_t value);
aclError aclopSetAttrInt(aclopAttr* attr, const char* name, int64_t value);
aclError aclopSetAttrFloat(aclopAttr* attr, const char* name, float value);
aclError aclopSetAttrString(aclopAttr* attr, const char* name, const char* value);
aclError aclopSetAttrDataType(aclopAttr* attr, const char* name, aclDataType value);
aclError aclopSetAttrListBool(aclopAttr* attr, const char* name, int count, const uint8_t* values);
aclError aclopSetAttrListInt(aclopAttr* attr, const char* name, int count, const int64_t* values);
aclError aclopSetAttrListFloat(aclopAttr* attr, const char* name, int count, const float* values);
aclError aclopSetAttrListListInt(aclopAttr* attr, const char* name, int count, const int* lengths,
                                 const int64_t* const values[]);

#ifdef __cplusplus
}
#endif

#endif
