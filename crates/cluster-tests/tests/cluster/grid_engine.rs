//! Jobs under Debian's Grid Engine, with its master on `head` and two slots on each other host.

use crate::hosts::{self, Host, eventually};
use crate::job::run;
use crate::ssh::Cluster;
use crate::{RANK, RANKWIRE};
use std::process::Command;

/// Fills the folder `$SGE_ROOT`, which is the working folder, and starts the master.
const MASTER: &str = r#"
    mkdir -p bin lib utilbin default/common qmaster/job_scripts spooldb execd
    shared=/usr/share/gridengine; ln -s $shared/util util
    for folder in bin lib utilbin; do ln -s /usr/lib/gridengine $folder/$(util/arch); done
    here="s,/var/spool/gridengine,$PWD,"
    sed "$here; s,sgeadmin,none,; s,/usr/sbin,$PWD/bin," $shared/default-bootstrap >default/common/bootstrap
    sed "$here; /^min_.id/s,1000,0,; s,/usr/bin/mail,/bin/true,; s,00:00:40,00:00:01," $shared/default-configuration >conf
    echo head >default/common/act_qmaster
    /usr/lib/gridengine/spoolinit berkeleydb libspoolb $PWD/spooldb init
    spool=/usr/lib/gridengine/spooldefaults
    $spool configuration conf; $spool complexes util/resources/centry
    $spool usersets util/resources/usersets; $spool managers root
    sge_qmaster; until qconf -sh; do sleep 0.1; done
    qconf -ah n1,n2,n3; qconf -as head
    printf '%s %s\n' pe_name mpi slots 6 user_lists NONE xuser_lists NONE start_proc_args NONE stop_proc_args NONE \
        allocation_rule 2 control_slaves TRUE job_is_first_task FALSE urgency_slots min accounting_summary FALSE \
        qsort_args NONE >parallel; qconf -Ap parallel
    qconf -sq | sed 's/^qname.*/qname q/; s/^hostlist.*/hostlist n1 n2 n3/; s/^slots.*/slots 2/; s/^pe_list.*/pe_list mpi/
        s/^load_thresholds.*/load_thresholds NONE/
        s|^tmpdir.*|tmpdir /tmp,[n1=/run/n1],[n2=/run/n2],[n3=/run/n3]|' >queue; qconf -Aq queue
    qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:1/' >scheduler; qconf -Msconf scheduler
"#;

fn shell(cluster: &Cluster, host: &Host, script: &str) -> Command {
    let mut command = host.command("sh");
    command.args(["-ec", &format!("cd $SGE_ROOT; {script}")]).env("SGE_ROOT", cluster.path("grid"));
    command.envs([("SGE_QMASTER_PORT", "6444"), ("SGE_EXECD_PORT", "6445")]);
    command
}

#[test]
fn under_grid_engine_mpiexec_takes_its_hosts_and_reaches_them_with_qrsh() {
    if !hosts::available(&["sge_qmaster", "sge_execd", "qsub"]) {
        return;
    }
    let Some(cluster) = Cluster::new(3) else { return };
    let root = cluster.path("grid");
    std::fs::create_dir(&root).unwrap();
    std::fs::write(root.join("hosts"), "127.0.0.1 localhost\n10.0.0.254 head\n10.0.0.1 n1\n10.0.0.2 n2\n10.0.0.3 n3\n")
        .unwrap();
    let start = |host, script: &str| {
        run(&mut shell(&cluster, host, &format!("mount --bind hosts /etc/hosts; {script}"))).lines();
    };
    start(&cluster.head, MASTER);
    cluster.nodes.iter().for_each(|node| start(node, "mkdir /run/$(uname -n); sge_execd"));
    let ready = || run(&mut shell(&cluster, &cluster.head, "qselect -qs u")).stdout.is_empty();
    eventually("every host has reported", ready);

    // No key for ssh is at hand. Input and output are bytes that a terminal would alter.
    let job = format!(
        "'{RANKWIRE}' run --fanout 1 '{RANK}' neighbours
         other=$(tail -n 1 $PE_HOSTFILE | cut -d ' ' -f 1)
         TMPDIR=/not/there '{RANKWIRE}' run --host $other printenv TMPDIR | sed s/$other/OTHER/
         '{RANKWIRE}' run --host $other cat <'{RANK}' | cmp - '{RANK}'"
    );
    std::fs::write(root.join("job"), job).unwrap();
    let submit = "qsub -sync y -S /bin/sh -pe mpi 6 -cwd -j y -o output job >&2; cat output";
    let expected = ["/run/OTHER/1.1.q".to_owned()].into_iter().chain((0..6).map(|rank| format!("{rank} among 2")));
    assert_eq!(run(&mut shell(&cluster, &cluster.head, submit)).lines(), expected.collect::<Vec<_>>());
}
