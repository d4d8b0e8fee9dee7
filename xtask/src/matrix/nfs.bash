# Serves /run/export in the guest, and mounts it with the options $1 as /run/mounts/$1/0 and 1, from the two ends of
# the guest's cable. /run/mounts/$1/2 is the export itself, as a rank on the server has it.
set -e
if [ ! -d /run/export ]; then
    mkdir /run/export
    mount -t tmpfs export /run/export
    mount -t tmpfs state /var/lib/nfs
    mkdir /var/lib/nfs/v4recovery
    touch /var/lib/nfs/{etab,rmtab}
    mount -t nfsd nfsd /proc/fs/nfsd
    rpcbind
    exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 192.0.2.0/24:/run/export
    rpc.mountd
    rpc.nfsd 4
    # A new server would wait 90 s for earlier clients to reclaim their locks.
    echo Y | tee /proc/fs/nfsd/v4_end_grace /proc/fs/lockd/nlm_end_grace >/dev/null
fi

# Version 4 names folders from the export's root.
if [[ $1 = vers=3* ]]; then export=/run/export; else export=/; fi
mkdir -p "/run/mounts/$1"/{0,1}
mount.nfs -n "192.0.2.1:$export" "/run/mounts/$1/0" -o "$1"
# The server tells its clients apart by their host names.
nsenter --net=/run/netns/far unshare --uts sh -c 'echo far >/proc/sys/kernel/hostname && exec "$@"' sh \
    mount.nfs -n "192.0.2.1:$export" "/run/mounts/$1/1" -o "$1"
ln -s /run/export "/run/mounts/$1/2"
