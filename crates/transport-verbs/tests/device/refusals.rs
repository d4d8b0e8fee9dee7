//! What cannot work says why.

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Transport};
use rankwire_transport_verbs::{Choice, VerbsTransport};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::endings::{helper, is_helper};
use crate::{SECRET, assert_says, config, loss, selection, send};

pub fn refusal(set: impl FnOnce(&mut Choice)) -> String {
    let mut config = config(0, SECRET);
    set(&mut config.choice);
    VerbsTransport::listen(config).err().expect("it was not refused").0
}

#[test]
fn a_setting_that_the_host_cannot_meet_is_refused_with_what_it_has() {
    let Some(selection) = selection() else { return };
    assert_says(&refusal(|choice| choice.device = Some("none0".into())), &["'none0'", &selection.port.to_string()]);
    assert_says(&refusal(|choice| choice.gid_index = Some(250)), &["no GID 250", &selection.gid.to_string()]);
    let key = "0x9abc".parse().ok();
    assert_says(&refusal(|choice| choice.partition_key = key), &["P_Key mismatch", "0x9abc", "RANKWIRE_RDMA_PKEY"]);
}

#[test]
#[ignore = "another test runs it in a process of its own"]
fn listen_with_little_locked_memory() {
    if is_helper() {
        setrlimit(Resource::Memlock, Rlimit { current: Some(64 << 10), maximum: Some(64 << 10) }).unwrap();
        let mut sets = capabilities(None).unwrap();
        sets.effective.remove(CapabilitySet::IPC_LOCK);
        set_capabilities(None, sets).unwrap();
        println!("{}", refusal(|_| {}));
    }
}

#[test]
fn a_low_locked_memory_limit_is_named_with_its_cure() {
    let Some(_) = selection() else { return };
    let output = helper("refusals::listen_with_little_locked_memory").output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stdout), &["locked-memory limit of 64 KiB", "ulimit -l unlimited"]);
}

/// To the stranger this is just what a fabric that drops its packets would be.
#[test]
fn a_process_with_another_secret_is_ignored() {
    let Some(_) = selection() else { return };
    let mut member = VerbsTransport::listen(config(0, SECRET)).unwrap();
    let (mut stranger, mut recorder) = (VerbsTransport::listen(config(1, [8; 32])).unwrap(), Recorder::default());
    stranger.add_peer(PeerId(0), &member.address()).unwrap();
    assert!(send(&mut stranger, &mut recorder, 0, b"let me in"));
    assert_says(&loss(&mut stranger, &mut recorder), &["retries exceeded", "node0"]);
    assert!(!member.poll(None, &mut recorder));
}
