#!/busybox sh
# The guest's first process: it builds a root from the host's files, and runs the commands there.
# When it exits, the kernel stops and QEMU with it.
set -e
/busybox mkdir -p /bin /host /changes /merged
for applet in cat chroot insmod ln mkdir mount poweroff sync; do /busybox ln -s /busybox /bin/$applet; done
export PATH=/bin
for module in /[0-9]*; do insmod "$module" || true; done

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=262144,$2" "$1" "$3"; }
fresh() { mkdir -p "$2" && mount -t "$1" "$1" "$2"; }

share root ro,cache=loose /host
fresh tmpfs /changes
mkdir /changes/files /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/files,workdir=/changes/work overlay /merged
fresh proc /merged/proc
fresh sysfs /merged/sys
fresh devtmpfs /merged/dev
fresh devpts /merged/dev/pts
fresh tmpfs /merged/dev/shm
fresh tmpfs /merged/run
ln -s /proc/self/fd /merged/dev/fd
mkdir /merged/run/session
share session cache=none /merged/run/session
folder=$(cat /merged/run/session/folder)
if [ "$folder" != / ]; then share current cache=loose "/merged$folder"; fi

PATH=/usr/sbin:/usr/bin:/sbin:/bin /busybox chroot /merged bash /run/session/commands.bash || true
sync
poweroff -f
