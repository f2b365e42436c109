// One rank's end of a group of ranks. Its calls are stream tasks, and run in the order of their making.
#pragma once

#include "comm/operation.h"
#include "comm/transport/bootstrap.h"
#include "device/collective.h"
#include "runtime/handles.h"
#include "runtime/stream.h"

namespace foothill::comm {

class Session;

class Communicator final : public std::enable_shared_from_this<Communicator> {
 public:
  static constexpr std::string_view kNoun = "communicator";

  // Waits for all the ranks. If `name` is empty, they all get the same made-up one.
  Communicator(const Root& root, uint32_t ranks, uint32_t rank, runtime::Device& device, std::string name);
  ~Communicator();

  uint32_t ranks() const { return ranks_; }
  uint32_t rank() const { return rank_; }
  const std::string& name() const { return name_; }
  const runtime::Device& device() const { return device_; }

  // Checks one collective, or a batch of sends and receives, and makes it a task. `name` is of static
  // lifetime, and `call`, which may be null, gains the buffers as arguments.
  Task task_of(std::string_view name, std::vector<Operation> operations, const std::shared_ptr<Call>& call);
  void check(const runtime::Stream& stream) const;
  void check(const runtime::Stream& stream, const Operation& operation) const;

  // Queues a task of this communicator's, behind its earlier ones on any stream.
  void submit(runtime::Stream& stream, Task task);

  // What such a task does. The first failure ends the communicator on every rank, and later calls repeat it.
  void run(std::span<const Operation> operations);
  void repeat_failure() const;

  // Tells the other ranks that this one has failed in an operator, and ends the communicator.
  void abort(std::string_view operator_name, std::string_view cause);

  // Lets queued calls end, and then leaves the other ranks.
  void close();

 private:
  void fail_permanently(const Error& error);

  uint32_t ranks_;
  uint32_t rank_;
  runtime::Device& device_;
  std::string name_;

  std::mutex submitting_;
  runtime::Mark latest_;

  std::mutex running_;
  std::unique_ptr<Session> session_;  // null after a failure, and once closed

  mutable std::mutex failing_;
  std::optional<Error> failure_;
};

// A stream step that goes through a communicator.
class CommunicatorStep : public Exchange {
 public:
  explicit CommunicatorStep(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)) {}

  void submit(runtime::Stream& stream, Task task) const final;
  void abort(std::string_view operator_name, std::string_view cause) const final {
    communicator_->abort(operator_name, cause);
  }

 protected:
  Communicator& communicator() const { return *communicator_; }

 private:
  std::shared_ptr<Communicator> communicator_;
};

runtime::HandleTable<Communicator>& communicators();

}  // namespace foothill::comm
