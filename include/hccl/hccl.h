/* Collective communication. After a failure, aclGetRecentErrMsg says why. */
#ifndef FOOTHILL_HCCL_HCCL_H_
#define FOOTHILL_HCCL_HCCL_H_

#include <string.h>

#include "acl/acl.h"
#include "hccl/hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One process gets the root info and hands it to all ranks. It serves one communicator. */
HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo);

/* These wait for all the ranks. The communicator belongs to the calling thread's device. */
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);

/* Every rank in this process, one on each of the devices. */
HcclResult HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms);

/* Lets its queued calls end first. */
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
HcclResult HcclGetRankSize(HcclComm comm, uint32_t* rankSize);
/* commName has room for COMM_NAME_MAX_LENGTH characters. */
HcclResult HcclGetCommName(HcclComm comm, char* commName);
/* The failure of a queued call, after which the communicator can only be destroyed. */
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError);

/* Gives that failure too. */
HcclResult HcclCommResume(HcclComm comm);
/* Hints for a card's links, which change nothing here. */
HcclResult HcclCommSetMemoryRange(HcclComm comm, void* virPtr, size_t size, size_t alignment, uint64_t flags);
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* virPtr);
HcclResult HcclCommActivateCommMemory(HcclComm comm, void* virPtr, size_t size, size_t offset,
                                      aclrtDrvMemHandle handle, uint64_t flags);
HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* virPtr);
/* Results are repeatable whatever is set. */
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);
/* The first HcclCommConfigCapability that is not understood. */
uint32_t HcclGetCommConfigCapability(void);

static inline void HcclCommConfigInit(HcclCommConfig* config) {
  const size_t size = sizeof(HcclCommConfig);
  const uint32_t stamp[2] = {HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION};
  memset(config, 0, size);
  memcpy(config->reserved, &size, sizeof size);
  memcpy(config->reserved + sizeof size, stamp, sizeof stamp);
  config->hcclBufferSize = HCCL_COMM_DEFAULT_BUFFSIZE;
}

/* The rest queue work on a stream. Buffers are device memory, and a result may overlap the input. Counts and
 * displacements are in elements, and an array of them holds one uint64_t for each rank. */
HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sdispls,
                              const void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                              HcclComm comm, aclrtStream stream);

HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, const void* recvBuf,
                          const void* recvCounts, const void* rdispls, HcclDataType dataType, HcclComm comm,
                          aclrtStream stream);
HcclResult HcclScatter(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t root,
                       HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType, const void* recvBuf,
                        uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sdispls,
                         HcclDataType sendType, const void* recvBuf, const void* recvCounts,
                         const void* rdispls, HcclDataType recvType, HcclComm comm, aclrtStream stream);

/* A send ends only when it has been received. The items of a batch run at once. */
HcclResult HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, uint32_t itemNum, HcclComm comm,
                             aclrtStream stream);

/* In libhcomm. A thread's calls between the two are queued at the end: first the collectives, and then the
 * sends and receives as one batch for each communicator and stream. */
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);

#ifdef __cplusplus
}
#endif

#endif
