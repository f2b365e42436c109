#include "comm/transport/team.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <fstream>

#include "base/error.h"

namespace foothill::comm {
namespace {

// Any number will do, as a context has one team at a time. Without one, UCC would agree on it by a
// collective.
constexpr uint64_t kTeamId = 1;

// The all-gather over which UCC exchanges addresses. It ends before it returns.
struct Gatherer {
  std::span<Link> links;
  uint32_t rank;
  Clock::time_point deadline;
  std::exception_ptr failure;

  void gather(std::string_view mine, char* all) const {
    for (Link& link : links) link.send(MessageType::gathered, mine);
    for (Link& link : links) link.drain(deadline);
    for (uint32_t peer = 0; peer < links.size(); ++peer) {
      const std::optional<Message> part =
          peer == rank ? Message{.body = std::string(mine)} : links[peer].receive(deadline);
      if (!part || part->body.size() != mine.size()) {
        fail(Status::rank_lost, "Rank {} left or stalled while the communicator was being made.", peer);
      }
      part->body.copy(all + peer * mine.size(), mine.size());
    }
  }

  static ucc_status_t start(void* mine, void* all, size_t bytes, void* context, void** request) noexcept {
    auto& self = *static_cast<Gatherer*>(context);
    *request = context;
    try {
      self.gather({static_cast<const char*>(mine), bytes}, static_cast<char*>(all));
      return UCC_OK;
    } catch (...) {
      self.failure = std::current_exception();
      return UCC_ERR_NO_MESSAGE;
    }
  }
};

// Equal for processes that can share memory. Containers on one machine need not be able to.
uint64_t host_identity() {
  std::string facts;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> facts;
  for (const char* path : {"/proc/self/ns/pid", "/proc/self/ns/ipc", "/dev/shm"}) {
    struct stat status = {};
    stat(path, &status);
    facts += text(" {}:{}", status.st_dev, status.st_ino);
  }
  return std::hash<std::string>()(text("{} {}", facts, geteuid()));
}

// UCX's port takes no token, so it is opened only if some rank is on another host. Scripts that were written
// for cards choose an interface by habit.
std::string interface_for(std::span<Link> links, uint32_t rank, const Options& options) {
  const uint64_t mine = host_identity();
  std::vector<uint64_t> all(links.size());
  const Gatherer gatherer{.links = links, .rank = rank, .deadline = Clock::now() + options.connect_timeout};
  gatherer.gather(raw(&mine), reinterpret_cast<char*>(all.data()));
  return std::ranges::count(all, mine) == all.size() ? "" : options.interface;
}

}  // namespace

Team::Team(std::span<Link> links, uint32_t rank, const Options& options)
    : rank_(rank), context_(interface_for(links, rank, options)) {
  Gatherer gatherer{.links = links, .rank = rank, .deadline = Clock::now() + options.connect_timeout};
  const auto nothing_left = [](void* /*request*/) { return UCC_OK; };
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask says which fields count
  ucc_team_params_t parameters{};
  parameters.mask = UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE | UCC_TEAM_PARAM_FIELD_OOB |
                    UCC_TEAM_PARAM_FIELD_ID;
  parameters.ep = rank;
  parameters.ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG;
  parameters.id = kTeamId;
  parameters.oob = {.allgather = Gatherer::start,
                    .req_test = nothing_left,
                    .req_free = nothing_left,
                    .coll_info = &gatherer,
                    .n_oob_eps = static_cast<uint32_t>(links.size()),
                    .oob_ep = rank};
  ucc_context_h context = context_.handle();
  ended(ucc().team_create_post(&context, 1, &parameters, &team_), "form a team");
  ucc_status_t status = UCC_INPROGRESS;
  while (status == UCC_INPROGRESS) status = ucc().team_create_test(team_);
  if (gatherer.failure) std::rethrow_exception(gatherer.failure);
  ended(status, "form a team");
}

Team::~Team() {
  if (!abandoned_ && ucc().team_destroy(team_) == UCC_OK) context_.release();
}

void Team::progress() const { ended(ucc().context_progress(context_.handle()), "move the data"); }

std::byte* Team::stage(size_t bytes) {
  if (bytes > stage_bytes_) {
    stage_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    stage_bytes_ = bytes;
  }
  return stage_.get();
}

}  // namespace foothill::comm
