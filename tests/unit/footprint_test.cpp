// The checker's geometry, against counting bytes one by one.
#include "observe/checks/footprint.h"

#include <doctest/doctest.h>

#include <bitset>
#include <random>

#include "base/range_map.h"
#include "observe/checks/access_history.h"

using namespace foothill;
using namespace foothill::observe;

namespace {

constexpr size_t kBytes = 2048;
using Bytes = std::bitset<kBytes>;

View random_view(std::mt19937& random) {
  View view{.base = reinterpret_cast<std::byte*>(kBytes / 2),
            .offset = static_cast<int64_t>(random() % 16),
            .dtype = std::array{DType::u8, DType::f16, DType::f32}[random() % 3]};
  for (auto axes = random() % 4; axes > 0; --axes) {
    view.shape.push_back(static_cast<int64_t>(1 + random() % 4));
    view.strides.push_back(static_cast<int64_t>(random() % 24) - 6);
  }
  return view;
}

Bytes bytes_in(const View& view) {
  Bytes bytes;
  for (int64_t element = 0; element < view.numel(); ++element) {
    int64_t offset = view.offset;
    int64_t rest = element;
    for (int axis = 0; axis < view.rank(); rest /= view.shape[axis++]) {
      offset += rest % view.shape[axis] * view.strides[axis];
    }
    for (int64_t byte = 0; byte < bytes_of(view.dtype); ++byte) {
      bytes.set(kBytes / 2 + offset * bytes_of(view.dtype) + byte);
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE("a footprint holds exactly the bytes of its view") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int trial = 0; trial < 5000; ++trial) {
    const View a = random_view(random);
    const View b = random_view(random);
    Bytes in_runs;
    Footprint(a).for_each_run([&](ByteRange run) {
      for (; run.begin < run.end; ++run.begin) in_runs.set(run.begin);
    });
    REQUIRE((in_runs == bytes_in(a)));
    REQUIRE(Footprint(a).shares_a_byte_with(Footprint(b)) == (bytes_in(a) & bytes_in(b)).any());
  }
}

TEST_CASE("columns of a large matrix meet only where they overlap") {
  const auto columns = [](int64_t first, int64_t count) {
    return Footprint(
        View{.offset = first, .shape = {1 << 20, count}, .strides = {4096, 1}, .dtype = DType::f32});
  };
  CHECK_FALSE(columns(0, 2048).shares_a_byte_with(columns(2048, 2048)));
  CHECK(columns(0, 2049).shares_a_byte_with(columns(2048, 2048)));
}

TEST_CASE("a history finds a conflict exactly when an access since then shares a byte") {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int trial = 0; trial < 300; ++trial) {
    History history;
    const uint64_t since = random() % 4;
    Bytes read;
    Bytes written;
    for (uint64_t tick = 1; tick <= 8; ++tick) {
      const View view = random_view(random);
      const bool writes = random() % 2 == 0;
      Call call;
      call.add("x", view, writes ? Access::write : Access::read);
      history.add(call, call.accesses[0], tick, 0);
      if (tick > since) (writes ? written : read) |= bytes_in(view);
      const View later = random_view(random);
      REQUIRE((history.conflict(Footprint(later), false, since) != nullptr) ==
              (bytes_in(later) & written).any());
      REQUIRE((history.conflict(Footprint(later), true, since) != nullptr) ==
              (bytes_in(later) & (written | read)).any());
    }
  }
}

// Comparing each with all the others would take minutes.
TEST_CASE("a history tells many columns of one matrix apart") {
  constexpr int64_t kColumns = 100'000;
  const auto column = [](int64_t index) {
    return View{.offset = index, .shape = {64}, .strides = {kColumns}, .dtype = DType::f32};
  };
  History history;
  int wrong = 0;
  for (int64_t index = 0; index < kColumns; index += 2) {
    Call call;
    call.add("out", column(index), Access::write);
    history.add(call, call.accesses[0], index + 1, 0);
    wrong += history.conflict(Footprint(column(index + 1)), true, 0) != nullptr;
    wrong += history.conflict(Footprint(column(index / 4 * 2)), false, 0) == nullptr;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a range map agrees with a value for each address") {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  RangeMap<int> map;
  std::array<int, 64> values{};
  for (int trial = 1; trial < 2000; ++trial) {
    const auto [begin, end] = std::minmax({random() % 65, random() % 65});
    const int value = random() % 2 == 0 ? 0 : trial;
    value == 0 ? map.erase({begin, end}) : map.assign({begin, end}, value);
    std::fill(values.begin() + begin, values.begin() + end, value);
    std::array<int, 64> held{};
    for (size_t address = 0; address < held.size(); ++address) {
      if (const int* found = map.at(address)) held[address] = *found;
    }
    REQUIRE((held == values));
  }
}
