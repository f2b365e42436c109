# The names under which operator authors include the one authoring header.
set(authoring_headers
    aclnn_kernels/cast aclnn_kernels/common/op_error_check aclnn_kernels/contiguous aclnn_kernels/reshape
    aclnn_kernels/slice aclnn_kernels/transpose
    graph/utils/type_utils register/op_def_registry register/op_impl_registry
    level0/add level0/broadcast_to level0/div level0/mul level0/scatter level0/squeeze level0/sub level0/unsqueeze
    op_api/aclnn_check op_api/aclnn_util
    opdev/aicpu/aicpu_task opdev/common_types opdev/data_type_utils opdev/format_utils opdev/make_op_executor
    opdev/op_def opdev/op_dfx opdev/op_errno opdev/op_executor opdev/op_log opdev/platform opdev/shape_utils
    exe_graph/runtime/infer_shape_context exe_graph/runtime/runtime_attrs exe_graph/runtime/shape
    exe_graph/runtime/storage_shape exe_graph/runtime/tiling_context
    platform/platform_infos_def register/op_def register/tilingdata_base tiling/matrix/matmul_tiling
    tiling/matrix/matmul_tilingdata tiling/platform/platform_ascendc tiling/tiling_api)
# torch-npu has headers of these names, which must not be hidden from extensions. Only `foothill build` sees ours.
list(APPEND authoring_headers op_host/graph/ge_error_codes op_host/graph/tensor op_host/graph/types)
foreach(name IN LISTS authoring_headers)
  file(CONFIGURE OUTPUT "${TOOLKIT}/include/${name}.h" CONTENT "#include \"foothill/authoring.h\"\n")
endforeach()

# And those under which kernels include theirs.
foreach(name ascendc/basic_api/kernel_operator kernel_common kernel_tensor kernel_tpipe_impl kernel_type kernel_utils
             lib/matmul_intf lib/matrix/matmul/matmul lib/matrix/matmul/tiling)
  file(CONFIGURE OUTPUT "${TOOLKIT}/include/${name}.h" CONTENT "#include <kernel_operator.h>\n")
endforeach()
file(CONFIGURE OUTPUT "${TOOLKIT}/include/kernel_tiling/kernel_tiling.h" CONTENT "#include \"foothill/tiling_data.h\"\n")
