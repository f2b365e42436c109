// Each call says what passes between this rank and each of the others.
#include "abi/enum_code.h"
#include "abi/guard.h"
#include "abi/hccl_result.h"
#include "abi/streams.h"
#include "comm/group.h"

using namespace foothill;
using abi::code_of;
using abi::non_null;
using comm::CollectiveParams;
using comm::Communicator;
using comm::Kind;
using comm::Operation;

namespace {

DType dtype_of(const HcclDataType& type) {
  constexpr std::array kTypes = {DType::i8,  DType::i16, DType::i32, DType::f16, DType::f32, DType::i64,
                                 DType::u64, DType::u8,  DType::u16, DType::u32, DType::f64, DType::bf16};
  const int code = code_of(type);
  if (code == HCCL_DATA_TYPE_FP8E4M3) return DType::f8e4m3fn;
  if (code == HCCL_DATA_TYPE_FP8E5M2) return DType::f8e5m2;
  if (code < 0 || code >= kTypes.size())
    refuse_runtime_call("The data type is {}, which is no HcclDataType.", code);
  return kTypes[code];
}

DType common_dtype(const HcclDataType& sent, const HcclDataType& received) {
  if (dtype_of(sent) != dtype_of(received)) {
    refuse_runtime_call("sendType is {} and recvType is {}, but they must be the same.", dtype_of(sent),
                        dtype_of(received));
  }
  return dtype_of(sent);
}

CollectiveParams reducing(Kind kind, const HcclDataType& type, const HcclReduceOp& op, uint64_t count) {
  const int code = code_of(op);
  if (code < 0 || code >= HCCL_REDUCE_RESERVED)
    refuse_runtime_call("op is {}, which is no HcclReduceOp.", code);
  if (!kReals.has(dtype_of(type))) not_built("A reduction of {}", dtype_of(type));
  return {
      .kind = kind, .dtype = dtype_of(type), .reduction = static_cast<comm::Reduction>(code), .count = count};
}

int32_t member(const Communicator& communicator, uint32_t rank, std::string_view name) {
  if (rank >= communicator.ranks()) {
    refuse_runtime_call("{} is {}, but the communicator has {} ranks.", name, rank, communicator.ranks());
  }
  return static_cast<int32_t>(rank);
}

// A buffer, and the piece of it that belongs to each rank.
struct Side {
  const void* buffer;
  uint64_t count = 0;
  uint64_t step = 0;
  const uint64_t* counts = nullptr;
  const uint64_t* offsets = nullptr;
  std::optional<uint32_t> only_rank;

  comm::Segment piece(uint32_t rank) const {
    if (only_rank && rank != *only_rank) return {};
    return counts != nullptr ? comm::Segment{offsets[rank], counts[rank]} : comm::Segment{rank * step, count};
  }
  std::byte* address() const { return static_cast<std::byte*>(const_cast<void*>(buffer)); }
};

constexpr Side kNothing{};

Side same_for_all(const void* buffer, uint64_t count) { return {.buffer = buffer, .count = count}; }
Side in_turn(const void* buffer, uint64_t count) { return {.buffer = buffer, .count = count, .step = count}; }

Side only_for(uint32_t rank, const void* buffer, uint64_t count) {
  return {.buffer = buffer, .count = count, .only_rank = rank};
}

Side listed(const void* buffer, const void* counts, const void* offsets) {
  return {.buffer = buffer,
          .counts = static_cast<const uint64_t*>(non_null(counts, "An array of counts")),
          .offsets = static_cast<const uint64_t*>(non_null(offsets, "An array of displacements"))};
}

std::vector<Operation> collective(const Communicator& communicator, const CollectiveParams& params,
                                  const Side& source, const Side& target) {
  std::vector<Operation> one = {{.params = params, .source = source.address(), .target = target.address()}};
  for (uint32_t rank = 0; rank < communicator.ranks(); ++rank) {
    one[0].transfers.push_back({.peer = rank, .given = source.piece(rank), .taken = target.piece(rank)});
  }
  return one;
}

Operation pair(Kind kind, void* buffer, uint64_t count, const HcclDataType& type, uint32_t peer) {
  Operation operation{.params = {.kind = kind, .dtype = dtype_of(type), .count = count},
                      .transfers = {{peer}}};
  (kind == Kind::send ? operation.source : operation.target) = static_cast<std::byte*>(buffer);
  (kind == Kind::send ? operation.transfers[0].given : operation.transfers[0].taken).count = count;
  return operation;
}

HcclResult queue(std::string_view name, HcclComm comm, aclrtStream stream,
                 FunctionRef<std::vector<Operation>(const Communicator&)> describe) {
  return abi::hccl_result(abi::guard_operator(name, [&](const std::shared_ptr<Call>& call) {
    const std::shared_ptr<Communicator> communicator = comm::communicators().at(non_null(comm, "comm"));
    comm::issue(name, communicator, abi::stream_of(stream), describe(*communicator), call);
  }));
}

}  // namespace

HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, reducing(Kind::all_reduce, dataType, op, count), same_for_all(sendBuf, count),
                      same_for_all(recvBuf, count));
  });
}

HcclResult HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    CollectiveParams params = reducing(Kind::reduce, dataType, op, count);
    params.root = member(group, root, "root");
    return collective(group, params, only_for(root, sendBuf, count),
                      group.rank() == root ? same_for_all(recvBuf, count) : kNothing);
  });
}

HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, reducing(Kind::reduce_scatter, dataType, op, recvCount),
                      in_turn(sendBuf, recvCount), same_for_all(recvBuf, recvCount));
  });
}

HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sdispls,
                              const void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op,
                              HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, reducing(Kind::reduce_scatter_v, dataType, op, 0),
                      listed(sendBuf, sendCounts, sdispls), same_for_all(recvBuf, recvCount));
  });
}

HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, HcclComm comm,
                         aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    const CollectiveParams params{.kind = Kind::broadcast,
                                  .dtype = dtype_of(dataType),
                                  .root = member(group, root, "root"),
                                  .count = count};
    if (group.rank() != root) return collective(group, params, kNothing, only_for(root, buf, count));
    std::vector<Operation> one = collective(group, params, same_for_all(buf, count), kNothing);
    one[0].transfers[root].given = {};  // the root's buffer is only read
    return one;
  });
}

HcclResult HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType,
                         HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, {.kind = Kind::all_gather, .dtype = dtype_of(dataType), .count = sendCount},
                      same_for_all(sendBuf, sendCount), in_turn(recvBuf, sendCount));
  });
}

HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, const void* recvBuf,
                          const void* recvCounts, const void* rdispls, HcclDataType dataType, HcclComm comm,
                          aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, {.kind = Kind::all_gather_v, .dtype = dtype_of(dataType)},
                      same_for_all(sendBuf, sendCount), listed(recvBuf, recvCounts, rdispls));
  });
}

HcclResult HcclScatter(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t root,
                       HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    const CollectiveParams params{.kind = Kind::scatter,
                                  .dtype = dtype_of(dataType),
                                  .root = member(group, root, "root"),
                                  .count = count};
    return collective(group, params, group.rank() == root ? in_turn(sendBuf, count) : kNothing,
                      only_for(root, recvBuf, count));
  });
}

HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType, const void* recvBuf,
                        uint64_t recvCount, HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    const CollectiveParams params{
        .kind = Kind::all_to_all, .dtype = common_dtype(sendType, recvType), .count = sendCount};
    return collective(group, params, in_turn(sendBuf, sendCount), in_turn(recvBuf, recvCount));
  });
}

HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sdispls,
                         HcclDataType sendType, const void* recvBuf, const void* recvCounts,
                         const void* rdispls, HcclDataType recvType, HcclComm comm, aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return collective(group, {.kind = Kind::all_to_all_v, .dtype = common_dtype(sendType, recvType)},
                      listed(sendBuf, sendCounts, sdispls), listed(recvBuf, recvCounts, rdispls));
  });
}

HcclResult HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, HcclComm comm,
                    aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return std::vector{pair(Kind::send, sendBuf, count, dataType, member(group, destRank, "destRank"))};
  });
}

HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, HcclComm comm,
                    aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    return std::vector{pair(Kind::receive, recvBuf, count, dataType, member(group, srcRank, "srcRank"))};
  });
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, uint32_t itemNum, HcclComm comm,
                             aclrtStream stream) {
  return queue(__func__, comm, stream, [&](const Communicator& group) {
    std::vector<Operation> batch;
    for (const HcclSendRecvItem& item : std::span(non_null(sendRecvInfo, "sendRecvInfo"), itemNum)) {
      const int way = code_of(item.sendRecvType);
      if (way != HCCL_SEND && way != HCCL_RECV)
        refuse_runtime_call("sendRecvType is {}, but must be 0 or 1.", way);
      batch.push_back(pair(way == HCCL_SEND ? Kind::send : Kind::receive, item.buf, item.count, item.dataType,
                           member(group, item.remoteRank, "remoteRank")));
    }
    return batch;
  });
}
