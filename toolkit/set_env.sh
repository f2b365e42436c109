# Source this file from bash or zsh to use the toolkit that holds it. `foothill env` prints the same settings.

ASCEND_HOME_PATH=$(CDPATH='' cd -P -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd)
export ASCEND_HOME_PATH
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export TASK_QUEUE_ENABLE="${TASK_QUEUE_ENABLE:-0}"
export BISHENG_INSTALL_PATH="$ASCEND_HOME_PATH/compiler/bin"
export TRITON_DISABLE_LINE_INFO="${TRITON_DISABLE_LINE_INFO:-0}"
export Foothill_ROOT="$ASCEND_HOME_PATH/lib64/cmake/Foothill"

case "${PATH-}:" in
  "$ASCEND_HOME_PATH/bin:"*) ;;
  *) export PATH="$ASCEND_HOME_PATH/bin:$ASCEND_HOME_PATH/tools/profiler/bin${PATH:+:$PATH}" ;;
esac
case "${LD_LIBRARY_PATH-}:" in
  "$ASCEND_HOME_PATH/latest/../lib64:"*) ;;
  *) export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/latest/../lib64:$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" ;;
esac
case "${PYTHONPATH-}:" in
  "$ASCEND_HOME_PATH/python/site-packages:"*) ;;
  *) export PYTHONPATH="$ASCEND_HOME_PATH/python/site-packages${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
