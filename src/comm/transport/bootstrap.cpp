#include "comm/transport/bootstrap.h"

#include <pthread.h>

#include <map>

#include "base/error.h"
#include "base/host/random_bits.h"
#include "base/host/threads.h"

namespace foothill::comm {
namespace {

// The number changes with any message between ranks, so that different releases refuse each other.
constexpr std::array<char, 16> kFormat = {"Foothill root 2"};

// A rank outwaits the root by this much, since the root can say who is missing.
constexpr std::chrono::seconds kGrace{2};

class Rendezvous {
 public:
  Rendezvous(Listener listener, std::chrono::seconds timeout)
      : door_(std::move(listener)), timeout_(timeout) {}

  void serve() noexcept {
    pthread_setname_np(pthread_self(), "foothill-root");
    try {
      gather();
      introduce();
    } catch (const Error& error) {
      for (Listener::Connection& connection : guests_) connection.link.send_failure(error);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the ranks see their links close
    }
  }

 private:
  // The time counts from the first rank's arrival.
  void gather() {
    Clock::time_point deadline = kNever;
    while (guests_.empty() || guests_.size() < ranks()) {
      if (Clock::now() >= deadline) time_out();
      if (std::optional<Listener::Connection> connection = door_.accept(deadline, watch_guests())) {
        if (guests_.empty()) deadline = Clock::now() + timeout_;
        guests_.push_back(std::move(*connection));
        enrol(guests_.back().handshake);
      }
    }
  }

  std::vector<pollfd> watch_guests() {
    std::vector<pollfd> watched;
    for (auto& [handshake, link] : guests_) {
      link.pump();
      if (!link.open())
        fail(Status::rank_lost, "Rank {} left while the communicator was being made.", handshake.rank);
      watched.push_back(link.watch());
    }
    return watched;
  }

  void enrol(const Handshake& handshake) {
    if (handshake.ranks != ranks()) {
      fail(Status::runtime_invalid_argument, "Rank {} expects {} ranks, but rank {} expects {}.",
           guests_.front().handshake.rank, ranks(), handshake.rank, handshake.ranks);
    }
    if (!doors_.emplace(handshake.rank, handshake.address).second) {
      fail(Status::runtime_invalid_argument, "Two callers both claim to be rank {}.", handshake.rank);
    }
  }

  [[noreturn]] void time_out() const {
    std::vector<uint32_t> missing;
    for (uint32_t rank = 0; rank < ranks(); ++rank) {
      if (!doors_.contains(rank)) missing.push_back(rank);
    }
    fail(Status::wait_timed_out, "Of {} ranks, {} did not join within {} s (HCCL_CONNECT_TIMEOUT).", ranks(),
         name_ranks(missing), timeout_.count());
  }

  void introduce() {
    std::string table;
    for (const auto& [rank, address] : doors_) table += raw(&address);
    for (Listener::Connection& connection : guests_) {
      connection.link.send(MessageType::addresses, table);
      connection.link.drain(Clock::now() + timeout_);
    }
  }

  uint32_t ranks() const { return guests_.front().handshake.ranks; }

  Listener door_;
  std::chrono::seconds timeout_;
  std::vector<Listener::Connection> guests_;
  std::map<uint32_t, Address> doors_;
};

std::vector<Address> ask_root(Address root, const Handshake& handshake, std::chrono::seconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout + kGrace;
  std::optional<Link> link = connect_to(root, handshake, deadline);
  const std::optional<Message> table = link ? link->receive(deadline) : std::nullopt;
  if (table && table->body.size() == handshake.ranks * sizeof(Address)) return table->items<Address>();
  if (link && link->open()) {
    fail(Status::wait_timed_out, "Not all of {} ranks joined within {} s (HCCL_CONNECT_TIMEOUT).",
         handshake.ranks, timeout.count());
  }
  fail(Status::rank_lost,
       "Rank {} got no answer from the root at {}. Its process has ended, it has timed out, or its root info "
       "has been used before.{}",
       handshake.rank, root,
       root.is_loopback() ? " A job on several hosts needs HCCL_IF_IP or HCCL_SOCKET_IFNAME on each." : "");
}

// Each rank calls on those below it, and admits those above.
std::vector<Link> connect_pairs(Listener& listener, const Handshake& handshake,
                                const std::vector<Address>& doors, std::chrono::seconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  std::vector<Link> links(handshake.ranks);
  for (uint32_t rank = 0; rank < handshake.rank; ++rank) {
    std::optional<Link> link = connect_to(doors[rank], handshake, deadline);
    if (!link)
      fail(Status::rank_lost, "Rank {} cannot reach rank {} at {}.", handshake.rank, rank, doors[rank]);
    links[rank] = std::move(*link);
  }
  for (uint32_t rank = handshake.rank + 1; rank < handshake.ranks; ++rank) {
    while (!links[rank].open()) {
      if (Clock::now() >= deadline) {
        fail(Status::wait_timed_out,
             "Rank {} did not reach rank {} at {} within {} s (HCCL_CONNECT_TIMEOUT).", rank, handshake.rank,
             handshake.address, timeout.count());
      }
      std::optional<Listener::Connection> connection = listener.accept(deadline);
      if (connection) links.at(connection->handshake.rank) = std::move(connection->link);
    }
  }
  return links;
}

}  // namespace

Root open_root(const Options& options) {
  const auto token = random_bits<Token>();
  Listener listener(options.host, token);
  const Root root{
      .format = kFormat, .token = token, .id = random_bits<uint64_t>(), .address = listener.address()};
  auto rendezvous = std::make_unique<Rendezvous>(std::move(listener), options.connect_timeout);
  start_thread([rendezvous = std::move(rendezvous)] { rendezvous->serve(); }).detach();
  return root;
}

std::vector<Link> join(const Root& root, uint32_t ranks, uint32_t rank, const Options& options) {
  if (root.format != kFormat)
    refuse_runtime_call("rootInfo is not from HcclGetRootInfo of this release of Foothill.");
  if (!root.address.is_loopback() && options.interface.empty()) {
    refuse_runtime_call(
        "The root is on the network, at {}, so rank {} needs HCCL_IF_IP or HCCL_SOCKET_IFNAME too.",
        root.address, rank);
  }
  Listener listener(options.host, root.token);
  const Handshake handshake{.token = root.token, .ranks = ranks, .rank = rank, .address = listener.address()};
  const std::vector<Address> doors = ask_root(root.address, handshake, options.connect_timeout);
  return connect_pairs(listener, handshake, doors, options.connect_timeout);
}

std::string name_ranks(const std::vector<uint32_t>& ranks) {
  std::string list;
  for (const uint32_t rank : ranks) list += text("{}{}", list.empty() ? "" : ", ", rank);
  return (ranks.size() == 1 ? "rank " : "ranks ") + list;
}

}  // namespace foothill::comm
