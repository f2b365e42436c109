// TPipe, and the queues and buffers that it lays out.
#pragma once

#include "foothill/device/tensor.h"

// Numbered as foothill::ascendc::Pipe.
enum pipe_t : uint8_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_MTE1, PIPE_M, PIPE_FIX, PIPE_ALL };
enum event_t : int32_t {
  EVENT_ID0,
  EVENT_ID1,
  EVENT_ID2,
  EVENT_ID3,
  EVENT_ID4,
  EVENT_ID5,
  EVENT_ID6,
  EVENT_ID7
};

namespace AscendC {

using TEventID = int8_t;

#define FOOTHILL_EVENTS_FROM(from) \
  from##_S = 8 * PIPE_##from, from##_V, from##_MTE2, from##_MTE3, from##_MTE1, from##_M, from##_FIX
enum class HardEvent : uint8_t {
  FOOTHILL_EVENTS_FROM(S),
  FOOTHILL_EVENTS_FROM(V),
  FOOTHILL_EVENTS_FROM(MTE2),
  FOOTHILL_EVENTS_FROM(MTE3),
  FOOTHILL_EVENTS_FROM(MTE1),
  FOOTHILL_EVENTS_FROM(M),
  FOOTHILL_EVENTS_FROM(FIX),
};
#undef FOOTHILL_EVENTS_FROM

namespace detail {

constexpr Pipe setter(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) / 8); }
constexpr Pipe waiter(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) % 8); }

struct Pipes {
  Pipe from, to;
};

// A queue whose pipes are not documented is taken to order them all.
constexpr Pipes pipes_between(TPosition from, TPosition to) {
  using enum TPosition;
  if (from == GM && to == VECIN) return {Pipe::mte2, Pipe::vector};
  if (from == VECOUT && to == GM) return {Pipe::vector, Pipe::mte3};
  return from == VECIN && to == VECOUT ? Pipes{Pipe::mte2, Pipe::mte3} : Pipes{Pipe::all, Pipe::all};
}

}  // namespace detail

template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kMask = 0>
class TQueBind {
 public:
  template <class T>
  LocalTensor<T> AllocTensor(detail::Site site = detail::here()) {
    return LocalTensor<T>(allocate(site("AllocTensor"), queue_));
  }
  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, detail::Site site = detail::here()) {
    enqueue(site("EnQue"), queue_, detail::Local(tensor).buffer);
    return true;
  }
  template <class T>
  LocalTensor<T> DeQue(detail::Site site = detail::here()) {
    return LocalTensor<T>(dequeue(site("DeQue"), queue_));
  }
  template <class T>
  void FreeTensor(const LocalTensor<T>& tensor, detail::Site site = detail::here()) {
    release(site("FreeTensor"), queue_, detail::Local(tensor).buffer);
  }

  int32_t GetTensorCountInQue() const { return queued_count(queue_); }
  bool HasTensorInQue() const { return GetTensorCountInQue() > 0; }
  bool VacantInQue() const { return GetTensorCountInQue() < kDepth; }
  bool HasIdleBuffer() const { return idle_count(queue_) > 0; }
  // Queues here hold no events.
  void FreeAllEvent() {}

 private:
  friend class TPipe;

  detail::Queue* queue_ = nullptr;
};

template <TPosition kPosition, int32_t kDepth, auto kMask = 0>
class TQue : public TQueBind<kPosition == TPosition::VECOUT ? kPosition : TPosition::GM,
                             kPosition == TPosition::VECOUT ? TPosition::GM : kPosition, kDepth, kMask> {};

template <TPosition kFrom, int32_t kDepth = 1, auto kMask = 0>
using TSCM = TQueBind<kFrom, TPosition::TSCM, kDepth, kMask>;

template <TPosition kPosition = TPosition::LCM>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get() const {
    return buffer_ == nullptr ? LocalTensor<T>() : LocalTensor<T>(buffer_);
  }
  template <class T>
  LocalTensor<T> Get(uint32_t count) const {
    return GetWithOffset<T>(count, 0);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t byte_offset) const {
    return buffer_ == nullptr ? LocalTensor<T>()
                              : LocalTensor<T>(buffer_, byte_offset, detail::bytes_of<T>(count));
  }

  // A TBuf takes these calls of a queue's, and they order nothing.
  template <class T>
  LocalTensor<T> AllocTensor() const {
    return Get<T>();
  }
  template <class T>
  LocalTensor<T> DeQue() const {
    return Get<T>();
  }
  template <class T>
  void EnQue(const LocalTensor<T>& /*tensor*/) const {}
  template <class T>
  void FreeTensor(const LocalTensor<T>& /*tensor*/) const {}

 private:
  friend class TPipe;

  detail::Buffer* buffer_ = nullptr;
};

class TPipe {
 public:
  TPipe(detail::Site site = detail::here()) { Init(site); }

  void Init(detail::Site site = detail::here()) { reset_pipe(site("TPipe"), this); }
  void Reset(detail::Site site = detail::here()) { Init(site); }
  void Destroy(detail::Site site = detail::here()) { Init(site); }

  template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kMask>
  bool InitBuffer(TQueBind<kFrom, kTo, kDepth, kMask>& queue, uint8_t count, uint32_t bytes,
                  detail::Site site = detail::here()) {
    constexpr detail::Pipes kPipes = detail::pipes_between(kFrom, kTo);
    constexpr detail::Memory kMemory = detail::memory_of(kTo == TPosition::GM ? kFrom : kTo);
    queue.queue_ = make_queue(site("InitBuffer"), kMemory, kPipes.from, kPipes.to, kDepth, count, bytes);
    return true;
  }
  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, uint32_t bytes, detail::Site site = detail::here()) {
    buffer.buffer_ = reserve(site("InitBuffer"), detail::memory_of(kPosition), bytes);
    return true;
  }

  TEventID FetchEventID(HardEvent event, detail::Site site = detail::here()) {
    return free_event(site("FetchEventID"), detail::setter(event), detail::waiter(event), false);
  }
  template <HardEvent kEvent>
  TEventID FetchEventID(detail::Site site = detail::here()) {
    return FetchEventID(kEvent, site);
  }
  template <HardEvent kEvent>
  TEventID AllocEventID(detail::Site site = detail::here()) {
    return free_event(site("AllocEventID"), detail::setter(kEvent), detail::waiter(kEvent), true);
  }
  template <HardEvent kEvent>
  void ReleaseEventID(TEventID id) {
    release_event(detail::setter(kEvent), detail::waiter(kEvent), id);
  }
};

template <Hardware kHardware = Hardware::UB>
class LocalMemAllocator {
  static_assert(kHardware == Hardware::UB, "A LocalMemAllocator outside UB is not built in Foothill.");

 public:
  template <class T>
  LocalTensor<T> Alloc(uint32_t count, detail::Site site = detail::here()) {
    const uint32_t address = used_;
    used_ += (detail::bytes_of<T>(count) + ONE_BLK_SIZE - 1) / ONE_BLK_SIZE * ONE_BLK_SIZE;
    return LocalTensor<T>(TPosition::VECCALC, address, count, site);
  }
  template <class T, uint32_t kCount>
  LocalTensor<T> Alloc(detail::Site site = detail::here()) {
    return Alloc<T>(kCount, site);
  }
  template <TPosition, class T>
  LocalTensor<T> Alloc(uint32_t count, detail::Site site = detail::here()) {
    return Alloc<T>(count, site);
  }
  template <TPosition, class T, uint32_t kCount>
  LocalTensor<T> Alloc(detail::Site site = detail::here()) {
    return Alloc<T>(kCount, site);
  }
  uint32_t GetCurAddr() const { return used_; }

 private:
  uint32_t used_ = 0;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() {
  return static_cast<AscendC::TPipe*>(foothill::ascendc::current_pipe());
}

namespace AscendC {
using ::GetTPipePtr;
}
