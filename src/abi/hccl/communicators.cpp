#include <cstddef>
#include <future>

#include "abi/enum_code.h"
#include "abi/guard.h"
#include "abi/hccl_result.h"
#include "comm/communicator.h"
#include "runtime/context.h"

using namespace foothill;
using abi::non_null;
using comm::Communicator;
using comm::communicators;

namespace {

static_assert(sizeof(comm::Root) <= sizeof(HcclRootInfo));

HcclResult guarded(std::string_view call, FunctionRef<void()> body) {
  return abi::hccl_result(abi::guard(call, body));
}

void check_ranks(uint32_t ranks, std::string_view name) {
  if (ranks == 0) refuse_runtime_call("{} is 0, but a communicator needs a rank.", name);
  if (ranks > comm::kMaxWorldSize) not_built("A communicator of more than {} ranks", comm::kMaxWorldSize);
}

// An older caller's struct ends before the name.
std::string name_in(const HcclCommConfig& config) {
  size_t size = 0;
  std::memcpy(&size, config.reserved, sizeof size);
  if (size < offsetof(HcclCommConfig, hcclUdi)) return {};
  return {config.hcclCommName, strnlen(config.hcclCommName, COMM_NAME_MAX_LENGTH - 1)};
}

void join(uint32_t ranks, const HcclRootInfo* info, uint32_t rank, std::string name, HcclComm* result) {
  non_null(result, "comm");
  comm::Root root{};
  std::memcpy(&root, non_null(info, "rootInfo"), sizeof root);
  check_ranks(ranks, "nRanks");
  if (rank >= ranks) refuse_runtime_call("rank is {}, but must be below nRanks, which is {}.", rank, ranks);
  *result = communicators().add(
      std::make_shared<Communicator>(root, ranks, rank, runtime::current_device(), std::move(name)));
}

HcclResult check_memory_hint(std::string_view call, HcclComm comm, void* address) {
  return guarded(call, [&] {
    communicators().at(comm);
    non_null(address, "virPtr");
  });
}

}  // namespace

HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo) {
  return guarded(__func__, [&] {
    *non_null(rootInfo, "rootInfo") = {};
    const comm::Root root = comm::open_root(comm::read_options());
    std::memcpy(rootInfo, &root, sizeof root);
  });
}

HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                HcclComm* comm) {
  return guarded(__func__, [&] { join(nRanks, rootInfo, rank, "", comm); });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm) {
  return guarded(__func__, [&] { join(nRanks, rootInfo, rank, name_in(*non_null(config, "config")), comm); });
}

HcclResult HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms) {
  return guarded(__func__, [&] {
    check_ranks(ndev, "ndev");
    non_null(comms, "comms");
    for (const int32_t id : std::span(non_null(devices, "devices"), ndev)) runtime::device(id);
    const comm::Root root = comm::open_root(comm::read_options());
    std::vector<std::future<std::shared_ptr<Communicator>>> joining;
    joining.reserve(ndev);
    for (uint32_t rank = 0; rank < ndev; ++rank) {
      joining.push_back(std::async(std::launch::async, [=] {
        return std::make_shared<Communicator>(root, ndev, rank, runtime::device(devices[rank]), "");
      }));
    }
    std::vector<std::shared_ptr<Communicator>> joined;
    joined.reserve(ndev);
    for (auto& future : joining) joined.push_back(future.get());
    for (uint32_t rank = 0; rank < ndev; ++rank) comms[rank] = communicators().add(joined[rank]);
  });
}

HcclResult HcclCommDestroy(HcclComm comm) {
  return guarded(__func__, [&] { communicators().remove(comm)->close(); });
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank) {
  return guarded(__func__, [&] { *non_null(rank, "rank") = communicators().at(comm)->rank(); });
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* rankSize) {
  return guarded(__func__, [&] { *non_null(rankSize, "rankSize") = communicators().at(comm)->ranks(); });
}

HcclResult HcclGetCommName(HcclComm comm, char* commName) {
  return guarded(__func__, [&] {
    const std::string name = communicators().at(comm)->name();
    std::memcpy(non_null(commName, "commName"), name.c_str(), name.size() + 1);
  });
}

// torch_npu's watchdog takes the text from aclGetRecentErrMsg, so the failure becomes this thread's too.
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Communicator> communicator = communicators().at(comm);
    *non_null(asyncError, "asyncError") = guarded("A queued call", [&] { communicator->repeat_failure(); });
  });
}

HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue /*configValue*/) {
  return guarded(__func__, [&] {
    if (abi::code_of(config) != HCCL_DETERMINISTIC)
      refuse_runtime_call("config is {}, but must be 0.", abi::code_of(config));
  });
}

uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_COMM_NAME + 1; }

// Nothing suspends a communicator here, so a sound one is ready.
HcclResult HcclCommResume(HcclComm comm) {
  return guarded(__func__, [&] { communicators().at(comm)->repeat_failure(); });
}

// These four let a card's links reach memory without a copy. Ours reach any memory.
HcclResult HcclCommSetMemoryRange(HcclComm comm, void* virPtr, size_t /*size*/, size_t /*alignment*/,
                                  uint64_t /*flags*/) {
  return check_memory_hint(__func__, comm, virPtr);
}

HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* virPtr) {
  return check_memory_hint(__func__, comm, virPtr);
}

HcclResult HcclCommActivateCommMemory(HcclComm comm, void* virPtr, size_t /*size*/, size_t /*offset*/,
                                      aclrtDrvMemHandle /*handle*/, uint64_t /*flags*/) {
  return check_memory_hint(__func__, comm, virPtr);
}

HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* virPtr) {
  return check_memory_hint(__func__, comm, virPtr);
}
