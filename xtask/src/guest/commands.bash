# Lays the guest's cable, puts the RDMA device on it, and runs each command of the session.
set -e
echo guest >/proc/sys/kernel/hostname
echo '192.0.2.1 guest' >>/etc/hosts
ulimit -l unlimited
# An Ethernet MTU of 4200 holds RoCE's largest packet.
ip -batch - <<'NEAR'
link set lo up
netns add far
link add wire0 mtu 4200 type veth peer name wire1 mtu 4200 netns far
address add 192.0.2.1/24 dev wire0
link set wire0 up
NEAR
ip -netns far -batch - <<'FAR'
link set lo up
address add 192.0.2.2/24 dev wire1
link set wire1 up
FAR
rdma link add rxe0 type rxe netdev wire0

set +e
cd /run/session
for ((index = 0; ; index++)); do
    [ -e $index.words ] || break
    mapfile -d '' words <$index.words
    "${words[@]}" </dev/null >>$index.stdout 2>>$index.stderr
    echo $? >$index.status
done
