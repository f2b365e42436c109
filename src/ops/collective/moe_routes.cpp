#include "ops/collective/moe_routes.h"

#include "prim/iota.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

constexpr Source kFirstDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_distribute_dispatch.md"};
constexpr Source kLaterDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_distribute_dispatch_v2.md"};
// Far more than any chip takes. It bounds the tables of counts, whose size no tensor need show.
constexpr int64_t kMaxExperts = 1 << 16;

// What one chip takes of one call.
class Limits {
 public:
  Limits(const ExpertParallelConfig& config, const comm::ProcessGroup& group, const In& expert_ids,
         int64_t width)
      : config_(config),
        group_(group),
        tokens_(expert_ids.size(0)),
        choices_(expert_ids.size(1)),
        width_(width) {}

  void check_first_version() {
    docs_ = kFirstDocs;
    allow_ranks(group_, kA2, {16, 32, 64}, docs_);
    allow_ranks(group_, kA3, {8, 16, 32, 64, 128, 144, 256, 288}, docs_);
    within(kA2 | kA3, "moeExpertNum", config_.experts, 1, 512);
    sizes(kA2, 256, 16, 1, 7168);
    sizes(kA3, 512, 8, 7168, 7168);
    on_a2();
  }

  void check_later_version(const In& mask) {
    docs_ = kLaterDocs;
    const std::string algorithm = folded(*config_.algorithm);
    const bool in_tiers = algorithm == "hierarchy";
    const bool meshed = algorithm == "fullmesh";
    const bool second = algorithm == "fullmesh_v2";
    const bool numbered = second || algorithm == "fullmesh_v1";
    require(algorithm.empty() || in_tiers || meshed || numbered,
            "commAlg is \"{}\", but must be empty, fullmesh, fullmesh_v1, fullmesh_v2 or hierarchy.",
            algorithm);
    check_chip_limit(numbered ? kA2 : kA3, !numbered && !meshed, docs_, "This chip has no commAlg {}.",
                     algorithm);
    within(kA2 | kA3, "moeExpertNum", config_.experts, 1, 1024);
    within(kA3, "epWorldSize", group_.ranks(), 2, 768);
    within(kA3, "sharedExpertNum", config_.shared_experts, 0, 4);
    allow_ranks(group_, kA2, {2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256}, docs_);
    // With no commAlg, A2 chooses by the environment, so the wider limits hold.
    sizes(kA2, meshed ? 256 : 512, 16, 1, meshed ? 7168 : 10240);
    sizes(kA3, in_tiers || second ? 256 : 512, second ? 12 : 16, 1024, 8192);
    on_a2();
    if (in_tiers) check_hierarchy(mask);
  }

 private:
  void within(Family families, std::string_view name, int64_t value, int64_t least, int64_t most) const {
    check_chip_limit(families, value >= least && value <= most, docs_, "{} is {}, but must be from {} to {}.",
                     name, value, least, most);
  }

  void sizes(Family family, int64_t most_tokens, int64_t most_choices, int64_t narrowest,
             int64_t widest) const {
    within(family, "The number of tokens", tokens_, 1, most_tokens);
    within(family, "The number of experts for a token", choices_, 1, most_choices);
    within(family, "The hidden size", width_, narrowest, widest);
  }

  void on_a2() const {
    check_chip_limit(kA2, width_ % 32 == 0, docs_, "The hidden size is {}, but must be a multiple of 32.",
                     width_);
    check_chip_limit(kA2, config_.shared_ranks == 0 && config_.constant_experts == 0, docs_,
                     "This chip has no shared or constant experts.");
  }

  void check_hierarchy(const In& mask) const {
    allow_ranks(group_, kA2, {16, 32, 64}, docs_);
    check_chip_limit(kA3, group_.ranks() % 16 == 0, docs_,
                     "The group has {} ranks, but must have a multiple of 16.", group_.ranks());
    within(kA3, "moeExpertNum", config_.experts, 1, 512);
    const bool plain = config_.shared_ranks == 0 && config_.zero_experts == 0 && config_.copy_experts == 0 &&
                       config_.constant_experts == 0 && mask.rank() < 2;
    check_chip_limit(kA2 | kA3, plain, docs_,
                     "The commAlg hierarchy takes only routed experts, and no mask of two axes.");
  }

  const ExpertParallelConfig& config_;
  const comm::ProcessGroup& group_;
  int64_t tokens_;
  int64_t choices_;
  int64_t width_;
  Source docs_;
};

void check_group(const ExpertParallelConfig& config, const comm::ProcessGroup& group) {
  expect_size(group, config.size);
  require(config.rank == group.rank(), "{} is {}, but this is rank {} of the group.", config.rank.name(),
          *config.rank, group.rank());
  if (config.tensor_size.at_least(0) > 1) not_built("A {} of several ranks", config.tensor_group.name());
  config.tensor_rank.within(0, 0);
  if (config.shard_type != 0) not_built("{} {}", config.shard_type.name(), *config.shard_type);
}

}  // namespace

Routes::Routes(const ExpertParallelConfig& config, std::string_view purpose, const In& expert_ids,
               const In& mask, int64_t width)
    : group_(*config.group, purpose),
      shared_ranks_(config.shared_ranks.within(0, group_.ranks() - 1)),
      shared_(shared_ranks_ == 0 ? 0 : config.shared_experts.within(1, shared_ranks_)),
      docs_(config.algorithm.present() ? kLaterDocs : kFirstDocs) {
  check_group(config, group_);
  expert_ids.expect(kI32);
  expert_ids.expect_rank(2);
  Limits limits(config, group_, expert_ids, width);
  config.algorithm.present() ? limits.check_later_version(mask) : limits.check_first_version();
  const int64_t routed_ranks = group_.ranks() - shared_ranks_;
  require(config.experts.within(1, kMaxExperts) % routed_ranks == 0 &&
              (shared_ == 0 || shared_ranks_ % shared_ == 0),
          "{} routed experts cannot be spread evenly over {} ranks, or {} shared ones over {}.",
          *config.experts, routed_ranks, shared_, shared_ranks_);
  experts_per_rank_ = config.experts / routed_ranks;
  const int64_t least_batch = expert_ids.size(0) * group_.ranks();
  const int64_t batch =
      config.global_batch == 0 ? least_batch : config.global_batch.within(least_batch, INT32_MAX);
  room_ = group_.rank() < shared_ranks_ ? 0 : batch * std::min(experts_per_rank_, expert_ids.size(1));

  choose(config, expert_ids, mask);
  order_ = order_of(places_);
  const Tensor ends =
      ends_of_keys(rows_at(places_.as({places_.numel()}), order_), group_.ranks() * experts_per_rank_);
  const Tensor counts = lengths_of(ends);
  starts_ = rows_at(ends - counts, where(less(places_, ends.numel()), places_, kNoIndex));
  counts_ = counts.as({group_.ranks(), experts_per_rank_});
}

void Routes::choose(const ExpertParallelConfig& config, const In& expert_ids, const In& mask) {
  Plan& plan = expert_ids.plan();
  const int64_t tokens = expert_ids.size(0);
  const int64_t chosen = expert_ids.size(1);
  mask.expect(kBool);
  mask.expect_shape(mask.rank() == 1 ? Dims{tokens} : expert_ids.shape());
  Tensor active = mask.present() ? Tensor(mask) : plan.full({tokens}, true, DType::boolean);
  if (active.rank() == 1) active = active.unsqueeze(1);
  int64_t known = config.experts;
  for (const Int& special : {config.zero_experts, config.copy_experts, config.constant_experts}) {
    known += special.within(0, INT32_MAX);
  }
  check_chip_limit(kA2 | kA3, chosen <= known, docs_,
                   "The number of experts for a token is {}, but must be from 1 to {}.", chosen, known);
  prim::check_index(where(active, expert_ids, 0), known, {expert_ids.name().parameter});
  choices_ = where(active, cast(expert_ids, DType::i64), kNoIndex);

  const int64_t nowhere = group_.ranks() * experts_per_rank_;
  places_ = plan.empty({tokens, chosen + shared_}, DType::i64);
  const Tensor routed = active & less(expert_ids, *config.experts);
  plan.write(places_.narrow(1, 0, chosen),
             where(routed, choices_ + shared_ranks_ * experts_per_rank_, nowhere));
  if (shared_ == 0) return;
  const int64_t replicas = shared_ranks_ / shared_;
  const Tensor ranks = prim::iota(plan, shared_) * replicas + group_.rank() % replicas;
  plan.write(places_.narrow(1, chosen, shared_),
             where(prim::any(active, {1}, true), ranks * experts_per_rank_, nowhere));
}

void Routes::expect_room(const In& rows) const {
  check_chip_limit(kA2 | kA3, rows.size(0) >= room_, docs_,
                   "Tensor {} has {} rows, but must have at least {}.", rows.name(), rows.size(0), room_);
}

Tensor Routes::turns() const {
  return where(travels(), inverse_of(order_, order_.size(0)).as(places_.shape()) - starts_, 0);
}

}  // namespace foothill::ops
