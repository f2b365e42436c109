#include "comm/transport/link.h"

#include <array>

namespace foothill::comm {
namespace {

struct Header {
  MessageType type;
  Status status;
  uint64_t bytes;
};

void append(std::string& outbox, MessageType type, Status status, std::string_view body) {
  const Header header{.type = type, .status = status, .bytes = body.size()};
  outbox.append(raw(&header)).append(body);
}

}  // namespace

void Link::send(MessageType type, std::string_view body) {
  append(outbox_, type, Status::ok, body);
  flush();
}

void Link::send_failure(const Error& error) {
  append(outbox_, MessageType::failure, error.status(), error.what());
  flush();
}

// A failed send does not close the link, since the other end's last words may still be unread.
void Link::flush() {
  if (!outbox_.empty()) outbox_.erase(0, socket_.send(outbox_).value_or(outbox_.size()));
}

void Link::pump() {
  flush();
  std::array<char, 4096> block;
  while (open_) {
    const std::optional<size_t> received = socket_.receive(block);
    open_ = received.has_value();
    inbox_.append(block.data(), received.value_or(0));
    if (received != block.size()) break;
  }
}

std::optional<Message> Link::take() {
  Header header{};
  if (inbox_.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, inbox_.data(), sizeof header);
  if (inbox_.size() - sizeof header < header.bytes) return std::nullopt;
  Message message{.type = header.type, .body = inbox_.substr(sizeof header, header.bytes)};
  inbox_.erase(0, sizeof header + header.bytes);
  if (header.type != MessageType::failure) return message;
  throw Error(header.status == Status::ok ? Status::rank_lost : header.status, message.body);
}

std::optional<Message> Link::receive(Clock::time_point deadline) {
  for (;; pump_when_ready(deadline)) {
    std::optional<Message> message = take();
    if (message || !open_ || Clock::now() >= deadline) return message;
  }
}

void Link::drain(Clock::time_point deadline) {
  while (open_ && !drained() && Clock::now() < deadline) pump_when_ready(deadline);
}

pollfd Link::watch() const {
  return open_ ? socket_.watch(drained() ? POLLIN : POLLIN | POLLOUT) : Socket().watch();
}

void Link::pump_when_ready(Clock::time_point deadline) {
  pollfd watched = watch();
  await({&watched, 1}, deadline);
  pump();
}

}  // namespace foothill::comm
