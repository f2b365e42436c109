#include "comm/request.h"

#include <algorithm>

#include "comm/arithmetic.h"
#include "device/backend.h"

namespace foothill::comm {
namespace {

constexpr ucc_memory_type_t kHost = UCC_MEMORY_TYPE_HOST;

// The reduction that this thread is running. UCC passes its callback no context.
thread_local struct {
  Reduction reduction;
  DType dtype;
} reducing;

View row(void* first, uint64_t count, DType dtype) {
  return View::dense(static_cast<std::byte*>(first), {static_cast<int64_t>(count)}, dtype);
}

View on_host(View view) {
  view.base = backend().host_address(view.base);
  return view;
}

// UCC gives one row and a strided run of others; or, with no src2, an array of all their addresses.
std::vector<View> rows_of(const ucc_reduce_cb_params_t& work) {
  std::vector<View> rows;
  const auto add = [&](void* first) { rows.push_back(row(first, work.count, reducing.dtype)); };
  if (work.src2 != nullptr) add(work.src1);
  for (size_t index = 0; index < work.n_vectors; ++index) {
    add(work.src2 != nullptr ? static_cast<std::byte*>(work.src2) + index * work.stride
                             : static_cast<void**>(work.src1)[index]);
  }
  return rows;
}

ucc_status_t reduce_rows(const ucc_reduce_cb_params_t* work) noexcept {
  try {
    combine(reducing.reduction, row(work->dst, work->count, reducing.dtype), rows_of(*work));
    return UCC_OK;
  } catch (const std::exception&) {
    return UCC_ERR_NO_MEMORY;
  }
}

ucc_datatype_t reducible_type(DType dtype) {
  ucc_generic_dt_ops_t methods{};
  methods.mask = UCC_GENERIC_DT_OPS_FIELD_FLAGS;
  methods.flags = UCC_GENERIC_DT_OPS_FLAG_CONTIG | UCC_GENERIC_DT_OPS_FLAG_REDUCE;
  methods.contig_size = bytes_of(dtype);
  methods.reduce.cb = reduce_rows;
  ucc_datatype_t datatype = 0;
  ended(ucc().dt_create_generic(&methods, nullptr, &datatype), "describe a dtype");
  return datatype;
}

ucc_coll_buffer_info_t bytes_in(const View& view) {
  return {.buffer = on_host(view).base,
          .count = view.extent().size(),
          .datatype = UCC_DT_UINT8,
          .mem_type = kHost};
}

// Whether a result would land on something that is yet to be read.
bool overwrites_input(const Operation& operation, uint32_t rank) {
  const std::vector<View> reads = operation.reads();
  const auto in_the_way = [&](const PeerTransfer& transfer) {
    const ByteRange taken = operation.taken(transfer).extent();
    const bool stays =
        transfer.peer == rank && operation.taken(transfer).base == operation.given(transfer).base;
    return !stays &&
           std::ranges::any_of(reads, [&](const View& read) { return read.extent().intersects(taken); });
  };
  return std::ranges::any_of(operation.transfers, in_the_way);
}

// Whether the pieces for the ranks follow each other in rank order.
bool is_packed(const Operation& operation) {
  std::optional<uint64_t> next;
  for (const PeerTransfer& transfer : operation.transfers) {
    if (transfer.given.count == 0) continue;
    if (next && transfer.given.offset != *next) return false;
    next = transfer.given.offset + transfer.given.count;
  }
  return true;
}

}  // namespace

void Request::Pieces::add(ByteRange range) {
  counts.push_back(range.size());
  offsets.push_back(range.begin);
}

ucc_coll_buffer_info_v_t Request::Pieces::in(std::byte* buffer, ucc_datatype_t datatype) {
  return {.buffer = buffer,
          .counts = counts.data(),
          .displacements = offsets.data(),
          .datatype = datatype,
          .mem_type = kHost};
}

Request::Request(Team& team, const Operation& operation, uint16_t tag) : team_(team), operation_(operation) {
  arguments_.mask = UCC_COLL_ARGS_FIELD_FLAGS;
  arguments_.flags = UCC_COLL_ARGS_FLAG_COUNT_64BIT | UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT;
  if (!operation.is_collective()) {
    prepare_pair(tag);
  } else if (operation.params.reduction != Reduction::none) {
    prepare_reduction();
  } else if (operation.params.kind == Kind::broadcast) {
    prepare_broadcast();
  } else {
    prepare_exchange();
  }
  if (arguments_.coll_type == 0) return;
  ended(ucc().collective_init(&arguments_, &handle_, team.handle()), "prepare the call");
  ended(ucc().collective_post(handle_), "reach another rank");
}

Request::~Request() {
  if (datatype_) ucc().dt_destroy(*datatype_);
}

bool Request::test() {
  if (handle_ == nullptr) return true;
  if (!ended(ucc_collective_test(handle_), "move the data")) return false;
  ucc().collective_finalize(handle_);
  if (staged_result_.present()) assign(own_output(), staged_result_);
  return true;
}

// UCC's form of a send is a broadcast within a set of two.
void Request::prepare_pair(uint16_t tag) {
  if (operation_.params.count == 0) return;
  const PeerTransfer& transfer = operation_.transfers.front();
  const bool sends = operation_.params.kind == Kind::send;
  const int64_t from = sends ? team_.rank() : transfer.peer;
  const int64_t to = sends ? transfer.peer : team_.rank();
  arguments_.mask |= UCC_COLL_ARGS_FIELD_ACTIVE_SET | UCC_COLL_ARGS_FIELD_TAG;
  arguments_.coll_type = UCC_COLL_TYPE_BCAST;
  arguments_.src.info = bytes_in(sends ? operation_.given(transfer) : operation_.taken(transfer));
  arguments_.root = from;
  arguments_.active_set = {.start = static_cast<uint64_t>(from), .stride = to - from, .size = 2};
  arguments_.tag = tag;
}

void Request::prepare_broadcast() {
  const CollectiveParams& params = operation_.params;
  if (params.count == 0) return;
  arguments_.coll_type = UCC_COLL_TYPE_BCAST;
  arguments_.src.info = bytes_in(
      row(params.root == team_.rank() ? operation_.source : operation_.target, params.count, params.dtype));
  arguments_.root = params.root;
}

// Gathers and scatters are all-to-alls in which some pieces are the same or empty. Pieces may lie in
// different allocations, so their offsets are whole addresses.
void Request::prepare_exchange() {
  const DType dtype = operation_.params.dtype;
  std::byte* staged = overwrites_input(operation_, team_.rank()) ? stage_input(dtype, 0).base : nullptr;
  for (const PeerTransfer& transfer : operation_.transfers) {
    const View given =
        staged != nullptr ? row(staged, transfer.given.count, dtype) : on_host(operation_.given(transfer));
    const View taken = on_host(operation_.taken(transfer));
    if (staged != nullptr) staged += given.extent().size();
    const bool local = transfer.peer == team_.rank();
    if (local) assign(taken, given);
    given_.add(local ? ByteRange{} : given.extent());
    taken_.add(local ? ByteRange{} : taken.extent());
  }
  arguments_.coll_type = UCC_COLL_TYPE_ALLTOALLV;
  arguments_.src.info_v = given_.in(nullptr, UCC_DT_UINT8);
  arguments_.dst.info_v = taken_.in(nullptr, UCC_DT_UINT8);
}

void Request::prepare_reduction() {
  const CollectiveParams& params = operation_.params;
  if (operation_.reads().empty()) return;
  // Between two ranks there is only one rounding anyway.
  const bool widens = (kF16 | kBf16).has(params.dtype) && operation_.transfers.size() > 2 &&
                      (params.reduction == Reduction::sum || params.reduction == Reduction::prod);
  const DType carrier = widens ? DType::f32 : params.dtype;
  reducing = {.reduction = params.reduction, .dtype = carrier};
  datatype_ = reducible_type(carrier);
  arguments_.op = UCC_OP_SUM;  // which the datatype's callback overrides
  const bool whole = params.kind == Kind::all_reduce || params.kind == Kind::reduce;
  whole ? prepare_whole_reduction(carrier) : prepare_scattered_reduction(carrier);
}

void Request::prepare_whole_reduction(DType carrier) {
  const CollectiveParams& params = operation_.params;
  View input = on_host(row(operation_.source, params.count, params.dtype));
  View output = own_output();
  const bool receives = output.numel() != 0;
  if (carrier != params.dtype || (input.base != output.base && input.extent().intersects(output.extent()))) {
    output = row(team_.stage(bytes_of(carrier, input.numel())), params.count, carrier);
    assign(output, input);
    input = output;
    if (receives) staged_result_ = output;
  }
  if (receives && input.base == output.base) arguments_.flags |= UCC_COLL_ARGS_FLAG_IN_PLACE;
  arguments_.coll_type = params.kind == Kind::reduce ? UCC_COLL_TYPE_REDUCE : UCC_COLL_TYPE_ALLREDUCE;
  arguments_.root = std::max(params.root, 0);
  arguments_.src.info = {
      .buffer = input.base, .count = params.count, .datatype = *datatype_, .mem_type = kHost};
  arguments_.dst.info = arguments_.src.info;
  arguments_.dst.info.buffer = output.base;
}

void Request::prepare_scattered_reduction(DType carrier) {
  View input = on_host(operation_.reads().front());
  View output = own_output();
  if (carrier != output.dtype || !is_packed(operation_) || input.extent().intersects(output.extent())) {
    input = stage_input(carrier, output.numel());
    output = staged_result_ = row(input.base + input.extent().size(), output.numel(), carrier);
  }
  for (const PeerTransfer& transfer : operation_.transfers) taken_.counts.push_back(transfer.given.count);
  arguments_.coll_type = UCC_COLL_TYPE_REDUCE_SCATTERV;
  arguments_.src.info = {.buffer = input.base,
                         .count = static_cast<uint64_t>(input.numel()),
                         .datatype = *datatype_,
                         .mem_type = kHost};
  arguments_.dst.info_v = taken_.in(output.base, *datatype_);
}

View Request::own_output() const { return on_host(operation_.taken(operation_.transfers[team_.rank()])); }

// Copies the pieces for the ranks end to end, and leaves room after them.
View Request::stage_input(DType carrier, int64_t spare_elements) {
  int64_t total = 0;
  for (const PeerTransfer& transfer : operation_.transfers)
    total += static_cast<int64_t>(transfer.given.count);
  std::byte* const stage = team_.stage(bytes_of(carrier, total + spare_elements));
  std::byte* next = stage;
  for (const PeerTransfer& transfer : operation_.transfers) {
    const View piece = row(next, transfer.given.count, carrier);
    assign(piece, operation_.given(transfer));
    next += piece.extent().size();
  }
  return row(stage, total, carrier);
}

}  // namespace foothill::comm
