// The logging of tiling and inference functions, whose first argument is a context or a name. C++17.
#pragma once

#include "foothill/authoring.h"

#undef OP_LOGE
#undef OP_LOGW
#undef OP_LOGI
#undef OP_LOGD
#define OP_LOGE(subject, ...) ::foothill::authoring::report(ACLNN_ERR_PARAM_INVALID, __func__, __VA_ARGS__)
#define OP_LOGW(subject, ...) ACL_APP_LOG(ACL_WARNING, __VA_ARGS__)
#define OP_LOGI(subject, ...) ACL_APP_LOG(ACL_INFO, __VA_ARGS__)
#define OP_LOGD(subject, ...) ACL_APP_LOG(ACL_DEBUG, __VA_ARGS__)

#define OP_CHECK_IF(condition, log, ...) FOOTHILL_WHEN(condition, log; __VA_ARGS__)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) OP_CHECK_NULL(pointer, return ge::GRAPH_FAILED)
