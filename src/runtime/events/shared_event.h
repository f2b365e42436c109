// The part of an event that other processes see: which record is the latest, and which have been reached.
#pragma once

#include <memory>

#include "base/host/shared_file.h"
#include "runtime/stream.h"

namespace foothill::runtime {

class SharedEvent : public std::enable_shared_from_this<SharedEvent> {
 public:
  // What another process opens it by.
  struct Name {
    SharedFile::Ticket table;
    uint32_t slot;
    uint32_t generation;
  };
  // One record, by any process. The empty one is complete.
  struct Record {
    uint32_t lane = 0;
    uint32_t serial = 0;

    bool operator==(const Record&) const = default;
  };

  SharedEvent();
  explicit SharedEvent(const Name& name);
  SharedEvent(const SharedEvent&) = delete;
  ~SharedEvent();

  Name name() const { return name_; }

  Record record(Stream& stream);
  Record latest() const;
  bool is_complete(Record record) const;
  // False if the deadline passes first. Fails if the process that made the record has ended without it.
  bool wait(Record record, Deadline deadline = {}) const;

  struct Slot;

 private:
  Name name_{};
  std::shared_ptr<Slot> slot_;
};

}  // namespace foothill::runtime
