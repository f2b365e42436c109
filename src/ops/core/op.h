// All that a file of operators needs. docs/dev/adding-operators.md explains how to write one.
#pragma once

#include "ops/core/arguments.h"
#include "plan/plan.h"
#include "prim/elementwise.h"

// tools/generate_operators.py reads these heads, and writes the C symbols, headers and tables from them.
#define ACLNN_OP(Name, header, ...) FOOTHILL_OPERATOR(aclnn_##Name, __VA_ARGS__)
#define NAMED_OP(Name, ...) FOOTHILL_OPERATOR(named_##Name, __VA_ARGS__)
// An ATB operation that is made from the struct NameParam, whose members are the head's plain values.
#define ATB_OP(Name, ...) FOOTHILL_OPERATOR(atb_##Name##Operation, __VA_ARGS__)
// One that is a pair of C functions, AtbName and AtbNameGetWorkspaceSize.
#define ATB_FUNCTION(Name, ...) FOOTHILL_OPERATOR(atb_Atb##Name, __VA_ARGS__)

#define FOOTHILL_OPERATOR(body, ...)                                      \
  static void body(__VA_ARGS__);                                          \
  void run_##body(Arguments& arguments) { ops::invoke(body, arguments); } \
  static void body(__VA_ARGS__)
