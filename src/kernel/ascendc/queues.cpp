// TPipe's buffers and queues. To the checker, a queue is a flag forwards and another backwards.
#include "kernel/ascendc/core.h"

namespace foothill::ascendc::inline v1 {
namespace {

using Fault = KernelFault::Kind;
using Found = KernelFinding::Kind;

LocalBuffer& reserved(Core& core, Memory memory, uint32_t bytes) {
  int64_t& used = core.state.reserved[static_cast<int>(memory)];
  const int64_t size = round_up(bytes, kBlockBytes);
  return core.buffer_at(memory, std::exchange(used, used + size), size);
}

Queue& checked(const Core& core, Queue* queue) {
  core.require(queue != nullptr, "Its queue has had no InitBuffer.");
  return *queue;
}

LocalBuffer& checked(const Core& core, Buffer* buffer) {
  core.require(buffer != nullptr, "Its tensor has no buffer.");
  return *static_cast<LocalBuffer*>(buffer);
}

}  // namespace

void reset_pipe(const Call& call, void* pipe) {
  Core::enter(call, Issue::drained, [&](Core& core) {
    core.state.pipe = pipe;
    core.state.reserved = {};
    core.state.taken_events = {};
  });
}

void* current_pipe() { return Core::expect_running({.name = "GetTPipePtr"}).state.pipe; }

Buffer* reserve(const Call& call, Memory memory, uint32_t bytes) {
  return Core::enter(call, Issue::none, [&](Core& core) { return &reserved(core, memory, bytes); });
}

Buffer* buffer_at(const Call& call, Memory memory, uint32_t offset, uint32_t bytes) {
  return Core::enter(call, Issue::none, [&](Core& core) {
    return &core.buffer_at(memory, offset, round_up(bytes, kBlockBytes));
  });
}

Queue* make_queue(const Call& call, Memory memory, Pipe from, Pipe to, int depth, int buffers,
                  uint32_t bytes) {
  return Core::enter(call, Issue::none, [&](Core& core) {
    Queue& queue = core.state.queues.emplace_back(Queue{.from = from, .to = to, .depth = depth});
    for (; buffers > 0; --buffers) {
      LocalBuffer& buffer = *queue.buffers.emplace_back(&reserved(core, memory, bytes));
      buffer.owner = &queue;
      buffer.is_idle = true;
    }
    return &queue;
  });
}

Buffer* allocate(const Call& call, Queue* given) {
  return Core::enter(call, Issue::none, [&](Core& core) {
    Queue& queue = checked(core, given);
    for (size_t tries = 0; tries < queue.buffers.size(); ++tries) {
      LocalBuffer* const buffer = queue.buffers[queue.next++ % queue.buffers.size()];
      if (!std::exchange(buffer->is_idle, false)) continue;
      if (core.checker) core.checker->order.receive(queue.from, buffer->clock);
      return buffer;
    }
    core.fault(Fault::deadlock,
               text("All {} buffers of its queue are taken, and it waits for a FreeTensor that cannot come.",
                    queue.buffers.size()));
  });
}

void enqueue(const Call& call, Queue* given, Buffer* tensor) {
  Core::enter(call, Issue::none, [&](Core& core) {
    Queue& queue = checked(core, given);
    LocalBuffer& buffer = checked(core, tensor);
    if (std::ssize(queue.queued) >= std::max(queue.depth, 1)) {
      core.note(Found::fault, text("finds its queue of depth {} full.", queue.depth),
                "Pair each EnQue with a DeQue, or give the queue more depth.");
      queue.queued.pop_front();
    }
    if (core.checker) buffer.clock = core.checker->order.publish(queue.from);
    queue.queued.push_back(&buffer);
  });
}

Buffer* dequeue(const Call& call, Queue* given) {
  return Core::enter(call, Issue::none, [&](Core& core) {
    Queue& queue = checked(core, given);
    if (queue.queued.empty())
      core.fault(Fault::deadlock, "Its queue is empty, and it waits for an EnQue that cannot come.");
    LocalBuffer* const buffer = queue.queued.front();
    queue.queued.pop_front();
    if (core.checker) core.checker->order.receive(queue.to, buffer->clock);
    return buffer;
  });
}

void release(const Call& call, Queue* given, Buffer* tensor) {
  Core::enter(call, Issue::none, [&](Core& core) {
    const Queue& queue = checked(core, given);
    LocalBuffer& buffer = checked(core, tensor);
    if (buffer.owner != &queue || buffer.is_idle) {
      core.note(Found::fault,
                buffer.is_idle ? "is given a tensor that is already free."
                               : "is given a tensor that is not from its queue.",
                "Free each tensor once, to the queue that allocated it.");
    }
    if (buffer.owner == nullptr) return;
    buffer.is_idle = true;
    if (!core.checker) return;
    buffer.released_by = &core.line();
    buffer.clock = core.checker->order.publish(queue.to);
  });
}

int queued_count(const Queue* queue) { return queue == nullptr ? 0 : static_cast<int>(queue->queued.size()); }

int idle_count(const Queue* queue) {
  return queue == nullptr ? 0
                          : static_cast<int>(std::ranges::count(queue->buffers, true, &LocalBuffer::is_idle));
}

}  // namespace foothill::ascendc::inline v1
