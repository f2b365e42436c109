// Records what streams are given into a graph, or into one of its task groups, instead of running it.
#pragma once

#include <map>

#include "runtime/graph/graph.h"

namespace foothill::runtime {

// Numbered as aclmdlRICaptureMode.
enum class CaptureMode : uint8_t { global, this_thread, relaxed };

class Capture final : public CaptureSink, public std::enable_shared_from_this<Capture> {
 public:
  // What an event holds when it is recorded on a captured stream.
  struct Point {
    std::weak_ptr<Capture> capture;  // expires when the capture ends
    Graph::Point point;
  };

  static void begin(Stream& stream, CaptureMode mode);
  static Handle end(Stream& stream);
  // Null if the stream is not being captured.
  static std::shared_ptr<Capture> of(const Stream& stream);

  Capture(Stream& origin, CaptureMode mode);

  Handle graph() const { return handle_; }

  void take(Stream& stream, Task task) override;
  void take(Stream& stream, HostCallback call) override;
  Point mark(Stream& stream);
  // A stream that follows a point of the capture joins it.
  void follow(Stream& stream, Graph::Point point);
  void follow(Stream& stream, Mark outside);

  void begin_group(Stream& stream);
  Handle end_group(Stream& stream);

  bool forbids_blocking_on(const Device& device) const;

 private:
  struct Member {
    Graph::Lane lane;
    std::shared_ptr<TaskGroup> open_group;
  };

  Member& member(Stream& stream);

  const std::shared_ptr<Stream> origin_;
  const CaptureMode mode_;
  const std::thread::id thread_ = std::this_thread::get_id();
  const std::shared_ptr<Graph> graph_;
  Handle handle_ = nullptr;
  std::mutex mutex_;
  std::map<std::shared_ptr<Stream>, Member> members_;
};

void begin_update(Stream& stream, Handle task_group);
void end_update(Stream& stream);

// Gives this thread's mode, and sets another.
CaptureMode exchange_thread_capture_mode(CaptureMode mode);

// Fails if a capture on the device forbids this thread to block. `action` completes "cannot ...".
void refuse_blocking_during_capture(const Device& device, std::string_view action);

}  // namespace foothill::runtime
