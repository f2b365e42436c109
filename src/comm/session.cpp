#include "comm/session.h"

#include "comm/arithmetic.h"

namespace foothill::comm {

Session::Session(const Root& root, uint32_t ranks, uint32_t rank) : rank_(rank), options_(read_options()) {
  std::vector<Link> links = join(root, ranks, rank, options_);
  if (ranks > 1) team_.emplace(links, rank, options_);
  for (Link& link : links) peers_.push_back({.link = std::move(link)});
}

void Session::run(std::span<const Operation> operations) {
  // Those that concern no other rank are copies: the nth that gives goes with the nth that takes.
  std::vector<View> given;
  std::vector<View> taken;
  for (const Operation& operation : operations) {
    if (!operation.is_local(rank_)) continue;
    if (operation.params.kind != Kind::receive) given.push_back(operation.given(operation.transfers[0]));
    if (operation.params.kind != Kind::send) taken.push_back(operation.taken(operation.transfers[0]));
  }
  for (size_t index = 0; index < given.size(); ++index) assign(taken[index], given[index]);
  if (team_) run_batch(*team_, peers_, operations, options_.exec_timeout);
}

void Session::abort(const Error& error) {
  if (team_) team_->abandon();
  for (Peer& peer : peers_) peer.link.send_failure(error);
}

}  // namespace foothill::comm
