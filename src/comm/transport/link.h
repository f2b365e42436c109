// Control messages between two ranks that have shown each other's token. No tensor data travels here.
#pragma once

#include <cstring>
#include <vector>

#include "base/error.h"
#include "comm/transport/socket.h"

namespace foothill::comm {

enum class MessageType : uint32_t {
  addresses,  // from the root: where each rank listens
  gathered,   // the sender's part of an all-gather that sets up UCC
  calls,      // the sender has reached these calls
  done,       // the sender has ended one call
  failure,    // a status and a text
};

struct Message {
  MessageType type;
  std::string body;

  template <class T>
  std::vector<T> items() const {
    std::vector<T> values(body.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), body.data(), values.size() * sizeof(T));
    return values;
  }
};

template <class T>
std::string_view raw(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

class Link {
 public:
  Link() = default;
  explicit Link(Socket socket) : socket_(std::move(socket)), open_(true) {}

  // Never waits: what the socket will not take yet goes out with a later `pump`.
  void send(MessageType type, std::string_view body = {});
  void send_failure(const Error& error);

  // Moves what can be moved in both directions, without waiting.
  void pump();
  // The oldest message that has been pumped. A failure is thrown.
  std::optional<Message> take();
  // Waits for the next message. Nothing if the link closes or the deadline passes.
  std::optional<Message> receive(Clock::time_point deadline);
  // Waits until all has been sent, or the link closes or the deadline passes.
  void drain(Clock::time_point deadline);

  bool open() const { return open_; }
  bool drained() const { return outbox_.empty(); }
  pollfd watch() const;

 private:
  void flush();
  void pump_when_ready(Clock::time_point deadline);

  Socket socket_;
  bool open_ = false;
  std::string inbox_;
  std::string outbox_;
};

}  // namespace foothill::comm
