// What a compiled kernel calls in Foothill's library, which does all the work and every check.
// Each function but `is_probed`, `launch` and `print` is for a running core, and does not return after a
// fault.
#pragma once

#include <cstddef>
#include <cstdint>

// A kernel that was built for another layout of these types does not load.
namespace foothill::ascendc::inline v1 {

// A line of the author's, and the name that it called.
struct Call {
  const char* name;
  const char* file;
  int line;
};

// Numbered as aclDataType.
enum class Type : int8_t {
  other = -1,
  f32,
  f16,
  i8,
  i32,
  u8,
  i16 = 6,
  u16,
  u32,
  i64,
  u64,
  f64,
  boolean,
  bf16 = 27,
  i4 = 29
};
enum class Pipe : uint8_t { scalar, vector, mte2, mte3, mte1, cube, fix, all };
enum class Memory : uint8_t { ub, l1, l0a, l0b, l0c };
enum class Rounding : uint8_t { none, to_even, down, up, ties_away, toward_zero, to_odd };
enum class Atomic : uint8_t { none, add, max, min };

// Launching

enum class TaskType : uint8_t { undeclared, vector, cube, mixed_1_1, mixed_1_2 };
enum class Feature : uint8_t { takes_turns, matmul, cube_code };

// What one source file's kernels need. Templates note their use here before any kernel runs.
struct Unit {
  struct TilingKey {
    uint64_t key;
    TaskType type;
    const TilingKey* next;
  };

  bool auto_sync;
  unsigned features = 0;
  unsigned task_types = 0;  // a bit for each that it declares
  const TilingKey* keys = nullptr;
};

struct Kernel {
  struct Parameter {
    uint32_t offset;  // among the arguments
    bool is_pointer;
  };

  void (*entry)();
  void (*call)(void (*entry)(), const std::byte* arguments);
  const Parameter* parameters;
  uint32_t parameter_count;
  uint32_t argument_bytes;
};

struct Definition {
  const Unit* unit;
  TaskType type;  // undeclared, if only its unit can tell
  const char* name;
  const char* parameters;  // their names, each ended by a comma
};

// The driver puts this first in every kernel. The library calls a kernel once to hear it, and then gives
// true.
bool is_probed(const Definition& definition) noexcept;

// It returns an aclError.
int launch(const Kernel& kernel, uint32_t blocks, void* stream, const std::byte* arguments) noexcept;

struct Place {
  int64_t block_index;
  int64_t blocks;
  int64_t sub_block_index;
  int64_t sub_blocks;
  bool is_cube;
  bool is_mixed;  // whether the kernel is for both kinds of core
  uint64_t tiling_key;
  uint8_t* system_workspace;
  int64_t reserved_workspace;  // bytes
};

Place& place();
void read_tiling(const Call& call, void* to, const void* from, size_t bytes);
[[noreturn]] void trap(const Call& call, const char* cause);
// Returns if this thread is running no kernel.
void divided_by_zero(const Call& call);
void print(const char* format, ...);

// Memory

// A piece of a core's own memory.
struct Buffer {
  std::byte* begin;
  std::byte* end;
  bool is_watched;  // whether even scalar accesses within it must go through the library
};

struct Local {
  std::byte* at = nullptr;
  Buffer* buffer = nullptr;
  Type type = Type::other;
};

struct Global {
  std::byte* at = nullptr;
  uintptr_t pointer = 0;            // the device address of the parameter that it was derived from
  intptr_t shift = 0;               // from device addresses to `at`
  std::byte* open_begin = nullptr;  // scalar accesses between these two need no call
  std::byte* open_end = nullptr;
};

Global bind(const void* address);
void* element(const Call& call, const Local& tensor, int64_t offset, size_t bytes, const void* stored);
void* element(const Call& call, const Global& tensor, int64_t offset, size_t bytes, const void* stored);
void flush_cache(const Call& call);

struct Queue;

void reset_pipe(const Call& call, void* pipe);
void* current_pipe();
Buffer* reserve(const Call& call, Memory memory, uint32_t bytes);
Buffer* buffer_at(const Call& call, Memory memory, uint32_t offset, uint32_t bytes);
// Its tensors pass from one pipe to another.
Queue* make_queue(const Call& call, Memory memory, Pipe from, Pipe to, int depth, int buffers,
                  uint32_t bytes);
Buffer* allocate(const Call& call, Queue* queue);
void enqueue(const Call& call, Queue* queue, Buffer* buffer);
Buffer* dequeue(const Call& call, Queue* queue);
void release(const Call& call, Queue* queue, Buffer* buffer);
int queued_count(const Queue* queue);
int idle_count(const Queue* queue);

// Synchronization

void set_flag(const Call& call, Pipe from, Pipe to, int id);
void wait_flag(const Call& call, Pipe from, Pipe to, int id);
void barrier(const Call& call, Pipe pipe);
int free_event(const Call& call, Pipe from, Pipe to, bool takes);
void release_event(Pipe from, Pipe to, int id);
// `cores` is 0 for all.
void sync_all(const Call& call, bool vector_only, int cores);
void set_cross_core_flag(const Call& call, int mode, int id);
void wait_cross_core_flag(const Call& call, int id);
void set_block_event(const Call& call, int block, int id);
void wait_block_event(const Call& call, int block, int id);

// Copies

// In bytes. With `pads`, each local row starts a block, and a load fills the rest of its last one.
struct Rows {
  int64_t count;
  int64_t bytes;
  int64_t from_gap = 0;
  int64_t to_gap = 0;
  bool pads = false;
};

struct Padding {
  bool has_value = false;
  int left = 0;  // elements
  int right = 0;
  uint64_t value = 0;
};

void copy(const Call& call, const Local& to, const Global& from, const Rows& rows,
          const Padding& padding = {});
void copy(const Call& call, const Global& to, const Local& from, const Rows& rows);
void copy(const Call& call, const Local& to, const Local& from, const Rows& rows);
void fill(const Call& call, const Global& to, Type type, int64_t count, uint64_t value);
void set_atomic(Atomic operation, Type type);

// Vector calls

// Strides count blocks of 32 bytes.
struct Strided {
  Local tensor;
  int block = 1;
  int repeat = 8;
};

struct Lanes {
  enum class Kind : uint8_t {
    dense,    // the first `low` elements, whatever the strides
    leading,  // `low` lanes of each repeat, or that many in all under SetMaskCount
    bits,
    current,  // as the last call left the mask
  };

  Kind kind;
  uint64_t low = 0;
  uint64_t high = 0;
  int repeats = 0;
};

// A tensor, or else the bits of a scalar. SwiGLU's gate has both, and its scalar is a float.
struct Source : Strided {
  uint64_t scalar = 0;
  bool is_scalar = false;
};

enum class Operation : uint8_t {
  // Instructions.
  add,
  sub,
  mul,
  div,
  max,
  min,
  bit_and,
  bit_or,
  bit_not,
  shift_left,
  shift_right,
  abs,
  exp,
  ln,
  sqrt,
  rsqrt,
  reciprocal,
  relu,
  leaky_relu,
  add_relu,
  sub_relu,
  multiply_add,
  fused_multiply_add,
  fused_multiply_add_relu,
  // Library functions.
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  log,
  log2,
  log10,
  erf,
  erfc,
  sigmoid,
  silu,
  swish,
  swiglu,
  sign,
  floor,
  ceil,
  round,
  trunc,
  frac,
  power,
  fmod,
  bit_xor,
  clamp_min,
  clamp_max,
};

enum class Comparison : uint8_t { less, greater, equal, less_equal, greater_equal, not_equal };
enum class Fold : uint8_t { sum, max, min };
enum class Order : uint8_t { value_index, index_value, only_value, only_index };

void set_mask(const Call& call, const Lanes& mask);
void set_mask_counts(bool counts);
void set_dequantization_scale(float scale);

void compute(const Call& call, Operation operation, const Strided& to, const Source& a, const Source* b,
             const Lanes& lanes);
void assign(const Call& call, const Strided& to, const Source& from, const Lanes& lanes);
void cast(const Call& call, const Strided& to, const Strided& from, Rounding rounding, const Lanes& lanes);
void progression(const Call& call, const Strided& to, double first, double step, const Lanes& lanes);
void compare(const Call& call, const Local& bits, const Source& a, const Source& b, Comparison comparison,
             const Lanes& lanes);
// With `rereads`, every repeat takes the same bits.
void select(const Call& call, const Strided& to, const Local& bits, const Source& a, const Source& b,
            bool rereads, const Lanes& lanes);

// Of each `group` lanes of a repeat, or of all if that is 0. `to.repeat` counts the results of one repeat.
void fold_repeats(const Call& call, Fold fold, int group, const Strided& to, const Strided& from,
                  const Lanes& lanes, Order order);
void fold_all(const Call& call, Fold fold, const Local& to, const Strided& from, const Lanes& lanes,
              bool with_index);

struct Matrix {
  Local tensor;
  int64_t rows;
  int64_t columns;
  int64_t pitch;  // in elements
};

void fold_rows(const Call& call, Fold fold, const Local& to, const Matrix& from, bool averages = false);
void fold_columns(const Call& call, Fold fold, const Local& to, const Matrix& from);
void prefix_sums(const Call& call, const Local& to, const Local* last, const Matrix& from, bool along_rows);
// The statistics of each row fill a block. With `earlier_max`, `rescale` gets the factor for earlier sums.
struct SoftmaxOperands {
  Local to, sum, max, rescale, earlier_sum, earlier_max;
  bool divides;
};
void softmax(const Call& call, const SoftmaxOperands& operands, const Matrix& from);

// Offsets count bytes from `base`.
void gather(const Call& call, const Strided& to, const Local& from, const Local& offsets, uint32_t base,
            const Lanes& lanes);
void scatter(const Call& call, const Local& to, const Local& from, const Local& offsets, uint32_t base,
             int64_t count);
// By the bits of `pattern`, or else a built-in pattern. `count` is of each repeat.
uint64_t compact(const Call& call, const Local& to, const Strided& from, const Strided* pattern, int built_in,
                 int64_t count, int repeats);
void broadcast_to_blocks(const Call& call, const Strided& to, const Local& from, int repeats);
// Fills `to` densely, with elements that lie at these strides in `from`.
void rearrange(const Call& call, const Local& to, const Local& from, const int64_t (&shape)[3],
               const int64_t (&strides)[3]);
void transpose_blocks(const Call& call, const Local (&to)[16], const Local (&from)[16], int repeats,
                      int to_stride, int from_stride);

// A record is 8 bytes: a score, and then at byte 4 its index. The largest score comes first.
void sort_groups(const Call& call, const Local& records, const Local& scores, const Local& indices,
                 int64_t group, int64_t groups);
void merge(const Call& call, const Local& to, const Local (&lists)[4], const uint16_t (&lengths)[4],
           int valid, bool stops_when_exhausted, int repeats);
const uint16_t* merged_lengths();
void extract(const Call& call, const Local& scores, const Local& indices, const Local& records,
             int64_t count);
void top_k(const Call& call, const Local& values, const Local& indices, const Matrix& from,
           const Local* from_indices, int k, bool largest);

// The cube

struct CubeOperand {
  Global global;
  Local local;      // with no buffer, if it is in global memory; its type holds for both
  int64_t row = 0;  // where the part that is used begins
  int64_t column = 0;
  int64_t pitch = 0;  // in elements; for a fractal matrix, its rows
  bool is_transposed = false;
  bool is_fractal = false;
};

struct Product {
  CubeOperand a, b, c, bias;
  int64_t rows, columns, depth;
  bool has_bias;
  bool hf32;
  float scale;  // of integer sums, where c is not int32
  Atomic atomic;
};

void multiply(const Call& call, const Product& product);
// `pitch` is that of the source's rows in elements, and the strides count blocks.
void load_fractal(const Call& call, const Local& to, const Global& from, int64_t rows, int64_t columns,
                  int64_t pitch, int64_t row_stride, int64_t column_stride);

void dump(const Call& call, const Local& tensor, uint32_t label, uint32_t count);
void dump(const Call& call, const Global& tensor, Type type, uint32_t label, uint32_t count);

}  // namespace foothill::ascendc::inline v1
