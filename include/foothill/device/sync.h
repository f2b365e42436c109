// Flags and barriers, between a core's pipes and between cores.
#pragma once

#include "foothill/device/pipe.h"

inline void set_flag(pipe_t from, pipe_t to, int32_t id,
                     AscendC::detail::Site site = AscendC::detail::here()) {
  using foothill::ascendc::Pipe;
  foothill::ascendc::set_flag(site("SetFlag"), static_cast<Pipe>(from), static_cast<Pipe>(to), id);
}

inline void wait_flag(pipe_t from, pipe_t to, int32_t id,
                      AscendC::detail::Site site = AscendC::detail::here()) {
  using foothill::ascendc::Pipe;
  foothill::ascendc::wait_flag(site("WaitFlag"), static_cast<Pipe>(from), static_cast<Pipe>(to), id);
}

inline void pipe_barrier(pipe_t pipe, AscendC::detail::Site site = AscendC::detail::here()) {
  barrier(site("PipeBarrier"), static_cast<foothill::ascendc::Pipe>(pipe));
}

template <class Address>
void dcci(Address /*address*/, uint64_t /*entire*/, uint64_t /*target*/ = 0,
          AscendC::detail::Site site = AscendC::detail::here()) {
  AscendC::detail::take_turns<Address>();
  flush_cache(site("dcci"));
}

namespace AscendC {

enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <HardEvent kEvent>
void SetFlag(int32_t id, detail::Site site = detail::here()) {
  detail::set_flag(site("SetFlag"), detail::setter(kEvent), detail::waiter(kEvent), id);
}

template <HardEvent kEvent>
void WaitFlag(int32_t id, detail::Site site = detail::here()) {
  detail::wait_flag(site("WaitFlag"), detail::setter(kEvent), detail::waiter(kEvent), id);
}

template <pipe_t kPipe>
void PipeBarrier(detail::Site site = detail::here()) {
  pipe_barrier(kPipe, site);
}

template <class T, CacheLine kLines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& /*tensor*/, detail::Site site = detail::here()) {
  detail::take_turns<T>();
  flush_cache(site("DataCacheCleanAndInvalid"));
}

template <bool kVectorOnly = true>
void SyncAll(detail::Site site = detail::here()) {
  detail::take_turns<std::bool_constant<kVectorOnly>>();
  sync_all(site("SyncAll"), kVectorOnly, 0);
}

// This and the next two keep their counts in the library, and leave the two workspaces alone.
template <bool kVectorOnly = true>
void SyncAll(const GlobalTensor<int32_t>& /*shared*/, const LocalTensor<int32_t>& /*own*/, int32_t cores = 0,
             detail::Site site = detail::here()) {
  detail::take_turns<std::bool_constant<kVectorOnly>>();
  sync_all(site("SyncAll"), kVectorOnly, cores);
}

template <bool kVectorOnly = true>
void IBSet(const GlobalTensor<int32_t>& /*shared*/, const LocalTensor<int32_t>& /*own*/, int32_t block,
           int32_t id, detail::Site site = detail::here()) {
  detail::take_turns<std::bool_constant<kVectorOnly>>();
  set_block_event(site("IBSet"), block, id);
}

template <bool kVectorOnly = true>
void IBWait(const GlobalTensor<int32_t>& /*shared*/, const LocalTensor<int32_t>& /*own*/, int32_t block,
            int32_t id, detail::Site site = detail::here()) {
  detail::take_turns<std::bool_constant<kVectorOnly>>();
  wait_block_event(site("IBWait"), block, id);
}

template <uint8_t kMode, pipe_t kPipe>
void CrossCoreSetFlag(uint16_t id, detail::Site site = detail::here()) {
  static_assert(kMode <= 2, "The mode of a flag between cores is 0, 1 or 2.");
  detail::take_turns<std::integral_constant<int, kMode>>();
  set_cross_core_flag(site("CrossCoreSetFlag"), kMode, id);
}

template <uint8_t kMode = 0, pipe_t kPipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id, detail::Site site = detail::here()) {
  detail::take_turns<std::integral_constant<int, kMode>>();
  wait_cross_core_flag(site("CrossCoreWaitFlag"), id);
}

}  // namespace AscendC
