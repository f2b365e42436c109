# Runs a command as three ranks on two hosts, which share a cable and nothing else. Needs namespaces of its own.
set -eu
mount -t tmpfs none /run
ip netns add first
ip netns add second
ip link add cable netns first type veth peer name cable netns second

# on_host NAME ADDRESS RANKS COMMAND...
on_host() {
  ip -n "$1" address add "$2/24" dev cable
  ip -n "$1" link set cable up
  ip -n "$1" link set lo up
  ip netns exec "$1" unshare --ipc --pid --fork --mount-proc bash -ec '
    mount -t tmpfs none /dev/shm
    for rank in $1; do RANK=$rank LOCAL_RANK=$((rank % 2)) "${@:2}" & ranks+=($!); done
    for process in "${ranks[@]}"; do wait "$process"; done' - "${@:3}"
}

export MASTER_ADDR=192.0.2.1 MASTER_PORT=29500 WORLD_SIZE=3
HCCL_IF_IP=192.0.2.1 on_host first 192.0.2.1 "0 1" "$@" &
HCCL_SOCKET_IFNAME=^lo on_host second 192.0.2.2 2 "$@"
wait $!
