// A thread's Python stack, read without the interpreter's lock. Clients call while holding locks
// that a thread with that one may want, so taking it could deadlock.
#pragma once

#include <cstdint>
#include <string>

#include "base/function_ref.h"

namespace foothill::observe {

// Whether this process is a Python program.
bool has_python();

// Valid until the thread returns to Python.
class PythonFrame {
 public:
  PythonFrame(void* frame, void* code) : frame_(frame), code_(code) {}

  // Stands for the file's name, and is quicker to get.
  int64_t file_hash() const;
  std::string file() const;
  int line() const;

 private:
  void* frame_;
  void* code_;
};

// The calling thread's state. Null if it has none, or the interpreter is not CPython 3.10 to 3.14 with its
// global lock.
void* python_thread();

// From the innermost frame outwards, until `visit` returns false. The thread, which may be null, must be
// in a C call all the while.
void visit_python_frames(void* thread, FunctionRef<bool(const PythonFrame&)> visit);

}  // namespace foothill::observe
