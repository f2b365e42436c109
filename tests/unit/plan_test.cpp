// The planner: random programs against an eager model, and the launches that usual operators come to.
#include "plan/plan.h"

#include <algorithm>
#include <random>

#include "abi/streams.h"
#include "plan/descriptor.h"
#include "plan/executable.h"
#include "prim/check.h"
#include "prim/elementwise.h"
#include "prim/index/index.h"
#include "prim/reduce/reduce.h"
#include "support.h"

using namespace foothill;

namespace {

Tensor argument(Plan& plan, const View& view) {
  const Descriptor descriptor{.view = view};
  plan.add_argument(descriptor, "tensor");
  return plan.adopt(descriptor, view);
}

constexpr int64_t kSide = 4;
constexpr int64_t kElements = 3 * kSide * kSide;

using Storage = std::shared_ptr<std::vector<int64_t>>;

// A square tensor of the plan, and the same one in the model.
struct Square {
  Tensor tensor;
  Storage storage;
  int64_t offset = 0;
  int64_t row_stride = kSide;
  int64_t column_stride = 1;

  int64_t& at(int64_t index) const {
    return storage->at(offset + index / kSide * row_stride + index % kSide * column_stride);
  }
};

// Records random work on overlapping views of one buffer, and does it eagerly as well.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, Plan& plan, void* memory, const Storage& model) : random_(seed), plan_(plan) {
    const Tensor whole =
        argument(plan, View::dense(static_cast<std::byte*>(memory), {kElements}, DType::i64));
    for (int count = 0; count < 3; ++count) {
      const int64_t offset = below(3) * kSide * kSide / 2;
      const int64_t row_stride = below(4) == 0 ? 2 * kSide : kSide;
      callers_.push_back({whole.strided({kSide, kSide}, {row_stride, 1}, offset), model, offset, row_stride});
    }
    values_ = callers_;
    for (int64_t steps = 2 + below(14); steps > 0; --steps) step();
    assign();
    commit();
  }

 private:
  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  // The newest values are picked most, so that chains form.
  Square pick() {
    return values_[values_.size() - 1 - std::min(below(values_.size()), below(values_.size()))];
  }

  template <class Element>
  static Square evaluated(const Tensor& tensor, const Element& element) {
    Square result{tensor, std::make_shared<std::vector<int64_t>>(kSide * kSide)};
    for (int64_t i = 0; i < kSide * kSide; ++i) result.at(i) = element(i);
    return result;
  }

  static Square snapshot(const Square& x, const Tensor& tensor = {}) {
    return evaluated(tensor, [&](int64_t i) { return x.at(i); });
  }

  static void overwrite(const Square& to, const Square& from) {
    for (int64_t i = 0; i < kSide * kSide; ++i) to.at(i) = from.at(i);
  }

  Square derive(const Square& a, const Square& b) {
    const auto row_sum = [&](int64_t i) { return a.at(i / kSide * kSide) + a.at(i / kSide * kSide + 1); };
    switch (below(7)) {
      case 0: return evaluated(a.tensor + b.tensor, [&](int64_t i) { return a.at(i) + b.at(i); });
      case 1: return evaluated(a.tensor * 3 - b.tensor, [&](int64_t i) { return a.at(i) * 3 - b.at(i); });
      case 2:
        return evaluated(cast(cast(a.tensor, DType::i8), DType::i64),
                         [&](int64_t i) { return static_cast<int8_t>(a.at(i)); });
      case 3:
        return evaluated(b.tensor - (a.tensor.select(0, 1) + 1),
                         [&](int64_t i) { return b.at(i) - a.at(kSide + i % kSide) - 1; });
      case 4:
        return evaluated(b.tensor + prim::sum(a.tensor.narrow(1, 0, 2), {1}, true),
                         [&](int64_t i) { return b.at(i) + row_sum(i); });
      case 5: return snapshot(a, plan_.copy(a.tensor));
      default: return {a.tensor.transpose(0, 1), a.storage, a.offset, a.column_stride, a.row_stride};
    }
  }

  void step() {
    const Square a = pick();
    const Square b = pick();
    switch (below(10)) {
      case 0: plan_.write(a.tensor, b.tensor); return overwrite(a, snapshot(b));
      case 1: return assign();
      case 2: return commit();
      default: values_.push_back(derive(a, b));
    }
  }

  void assign() {
    const auto& [to, from] = pending_.emplace_back(callers_[below(callers_.size())], pick());
    plan_.assign(to.tensor, from.tensor);
  }

  void commit() {
    plan_.commit();
    for (auto& [to, from] : pending_) from = snapshot(from);
    for (const auto& [to, from] : pending_) overwrite(to, from);
    pending_.clear();
  }

  std::mt19937 random_;
  Plan& plan_;
  std::vector<Square> callers_;
  std::vector<Square> values_;
  std::vector<std::pair<Square, Square>> pending_;
};

// A plan over matrices that lie apart.
struct Recording {
  Tensor matrix(DType dtype = DType::f32) {
    return argument(plan,
                    View::dense(reinterpret_cast<std::byte*>(memory.at(4096 * used++)), {16, 16}, dtype));
  }

  void comes_to(size_t launches, int64_t workspace) {
    plan.finish();
    CHECK(executable.compute.launches.size() == launches);
    CHECK(executable.workspace.bytes == workspace);
  }

  support::DeviceMemory memory{support::kMiB};
  size_t used = 0;
  Executable executable;
  Plan plan{executable};
};

}  // namespace

TEST_CASE("random plans over overlapping views compute what running them eagerly does") {
  const support::DeviceMemory memory(kElements * sizeof(int64_t));
  const support::Stream stream;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    const auto model = std::make_shared<std::vector<int64_t>>(kElements);
    std::ranges::generate(*model, [random = std::mt19937(seed)]() mutable { return random() % 1000; });
    const size_t bytes = kElements * sizeof(int64_t);
    support::ok(aclrtMemcpy(memory, bytes, model->data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));

    Executable executable;
    Plan plan(executable);
    const RandomProgram program(seed, plan, memory, model);
    plan.finish();
    submit(std::move(executable), *abi::stream_of(stream));
    support::ok(aclrtSynchronizeStream(stream));

    std::vector<int64_t> result(kElements);
    support::ok(aclrtMemcpy(result.data(), bytes, memory, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    REQUIRE_MESSAGE(result == *model, "seed ", seed);
  }
}

TEST_CASE_FIXTURE(Recording, "a chain of elementwise work on mixed dtypes is one launch, even in place") {
  const Tensor x = matrix(DType::f16);
  const Tensor y = matrix();
  plan.assign(x, abs(x) * y + exp(y) * y.select(0, 0));
  comes_to(1, 0);
}

TEST_CASE_FIXTURE(Recording, "a kernel writes straight into the output") {
  const Tensor x = matrix();
  plan.assign(matrix().select(0, 0), prim::sum(x, {1}));
  comes_to(1, 0);
}

TEST_CASE_FIXTURE(Recording, "a result reaches its output only after the checks that follow it") {
  const Tensor sums = prim::sum(matrix(), {1});
  prim::check(matrix(DType::boolean), "A rule.");
  plan.assign(matrix().select(0, 0), sums);
  comes_to(3, 16 * sizeof(float));
}

TEST_CASE_FIXTURE(Recording, "an elementwise result also waits for the checks that follow it") {
  const Tensor sums = matrix() + 1;
  prim::check(matrix(DType::boolean), "A rule.");
  plan.assign(matrix(), sums);
  comes_to(3, sizeof(float) * 16 * 16);
}

TEST_CASE_FIXTURE(Recording, "a result built in pieces is built in the output") {
  const Tensor result = plan.empty({16, 16}, DType::f32);
  plan.write(result.narrow(1, 0, 4), matrix().narrow(1, 0, 4));
  plan.write(result.narrow(1, 4, 12), matrix().narrow(1, 0, 12) + 1);
  plan.assign(matrix(), result);
  comes_to(2, 0);
}

TEST_CASE_FIXTURE(Recording, "temporaries that are not alive together share the workspace") {
  for (int count = 0; count < 5; ++count) {
    const Tensor x = matrix();
    plan.assign(matrix().select(0, 0), prim::sum(x * x, {1}));
    plan.commit();
  }
  comes_to(10, 16 * 16 * sizeof(float));
}

TEST_CASE_FIXTURE(Recording, "work that nothing reads is dropped") {
  const Tensor x = matrix();
  prim::sum(exp(x), {0});
  comes_to(0, 0);
}

TEST_CASE_FIXTURE(Recording, "no store moves ahead of a kernel that writes and may fault") {
  const Tensor first = matrix();
  const Tensor sum = matrix() + 1;
  const Tensor index = matrix(DType::i64);
  plan.assign(first, sum);
  SUBCASE("a caller's index may be bad") {
    plan.assign(matrix(), prim::gather(matrix(), 0, index));
    comes_to(3, 16 * 16 * sizeof(float));
  }
  SUBCASE("a computed one cannot") {
    plan.assign(matrix(), prim::gather(matrix(), 0, index, {.in_range = true}));
    comes_to(2, 0);
  }
}
