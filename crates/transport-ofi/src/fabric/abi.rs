//! The part of libfabric's binary interface that is used, under its own names.
//!
//! libfabric exports only a few functions. The others are inline, and call through tables in its objects. Structures only
//! ever grow at their ends, so those that libfabric allocates are declared as far as they are needed.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

use libc::iovec;

/// Declares constants and structures, and lists what a C compiler must find true of them. A field whose name starts with
/// `_` stands for others that are not used.
macro_rules! abi {
    (
        $(const $constant:ident: $kind:ty = $value:expr;)*
        structures:
        $(struct $name:ident { $($field:ident: $type:ty,)* })*
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        fn claims() -> Vec<String> {
            let mut claims = vec![$(format!("{} == {}ULL", stringify!($constant), $constant)),*];
            $($(if !stringify!($field).starts_with('_') {
                let (name, field) = (stringify!($name), stringify!($field).trim_start_matches("r#"));
                claims.push(format!("offsetof(struct {name}, {field}) == {}", std::mem::offset_of!($name, $field)));
                claims.push(format!("sizeof ((struct {name} *)0)->{field} == {}", size_of::<$type>()));
            })*)*
            claims
        }
    };
}

pub type Any = *mut c_void;

abi! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_TAGGED: u64 = 1 << 3;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_ORDER_SAS: u64 = 1 << 8;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_ASYNC_IOV: u64 = 1 << 57;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_KEY_NOTAVAIL: u64 = u64::MAX;
    const FI_MR_BASIC: c_int = 1;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_SOCKADDR_IN: u32 = 2;
    const FI_SOCKADDR_IN6: u32 = 3;
    const FI_EP_RDM: c_int = 3;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_PROGRESS_MANUAL: c_int = 2;
    const FI_RM_ENABLED: c_int = 2;
    const FI_CQ_FORMAT_MSG: c_int = 2;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_POLLFD: c_int = 6;
    const FI_BUS_PCI: c_int = 1;
    const FI_LINK_DOWN: c_int = 1;
    const FI_ENABLE: c_int = 6;
    const FI_NAME_MAX: usize = 64;
    const FI_EAGAIN: c_int = libc::EAGAIN;
    const FI_EINTR: c_int = libc::EINTR;
    const FI_ENODATA: c_int = libc::ENODATA;
    const FI_ETOOSMALL: c_int = 257;
    const FI_EAVAIL: c_int = 259;

    structures:

    struct fi_info {
        next: *mut fi_info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        _dest_addrlen: usize,
        src_addr: Any,
        _dest_addr_and_handle: [Any; 2],
        tx_attr: *mut fi_tx_attr,
        rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr,
        fabric_attr: *mut fi_fabric_attr,
        nic: *mut fid_nic,
    }
    struct fi_tx_attr {
        _caps_and_mode: [u64; 2],
        op_flags: u64,
        msg_order: u64,
        _comp_order: u64,
        inject_size: usize,
    }
    struct fi_rx_attr {
        _caps_and_mode: [u64; 2],
        op_flags: u64,
        msg_order: u64,
        _comp_order: u64,
        _total_buffered_recv: usize,
        size: usize,
    }
    struct fi_ep_attr {
        r#type: c_int,
        _protocol: [u32; 2],
        max_msg_size: usize,
    }
    struct fi_domain_attr {
        _domain: Any,
        name: *mut c_char,
        threading: c_int,
        _control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    struct fi_fabric_attr {
        _fabric_and_name: [Any; 2],
        prov_name: *mut c_char,
    }
    struct fid_nic {
        _fid: fid,
        _device_attr: Any,
        bus_attr: *mut fi_bus_attr,
        link_attr: *mut fi_link_attr,
    }
    struct fi_bus_attr {
        bus_type: c_int,
        attr: fi_pci_attr,
    }
    struct fi_pci_attr {
        domain_id: u16,
        bus_id: u8,
        device_id: u8,
        function_id: u8,
    }
    struct fi_link_attr {
        _address_mtu_and_speed: [usize; 3],
        state: c_int,
    }

    struct fid {
        _class_and_context: [usize; 2],
        ops: *mut fi_ops,
    }
    struct fi_ops {
        _size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Any) -> c_int,
    }

    struct fid_fabric {
        _fid: fid,
        ops: *mut fi_ops_fabric,
    }
    struct fi_ops_fabric {
        _size: usize,
        domain: unsafe extern "C" fn(*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, Any) -> c_int,
    }

    struct fid_domain {
        _fid: fid,
        ops: *mut fi_ops_domain,
        mr: *mut fi_ops_mr,
    }
    struct fi_ops_domain {
        _size: usize,
        av_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, Any) -> c_int,
        cq_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, Any) -> c_int,
        endpoint: unsafe extern "C" fn(*mut fid_domain, *mut fi_info, *mut *mut fid_ep, Any) -> c_int,
    }
    struct fi_ops_mr {
        _size: usize,
        reg: unsafe extern "C" fn(*mut fid, Any, usize, u64, u64, u64, u64, *mut *mut fid_mr, Any) -> c_int,
    }
    struct fid_mr {
        _fid: fid,
        mem_desc: Any,
        key: u64,
    }

    struct fi_av_attr {
        r#type: c_int,
        _rx_ctx_bits: c_int,
        _rest: [usize; 4],
        flags: u64,
    }
    struct fid_av {
        _fid: fid,
        ops: *mut fi_ops_av,
    }
    struct fi_ops_av {
        _size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const u8, usize, *mut u64, u64, Any) -> c_int,
    }

    struct fi_cq_attr {
        size: usize,
        _flags: u64,
        format: c_int,
        wait_obj: c_int,
        _vector_and_condition: [c_int; 2],
        wait_set: Any,
    }
    struct fid_cq {
        _fid: fid,
        ops: *mut fi_ops_cq,
    }
    struct fi_ops_cq {
        _size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_msg_entry, usize) -> isize,
        _readfrom: Any,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
        sread: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_msg_entry, usize, Any, c_int) -> isize,
        _sreadfrom_and_signal: [Any; 2],
        strerror: unsafe extern "C" fn(*mut fid_cq, c_int, Any, *mut c_char, usize) -> *const c_char,
    }
    struct fi_cq_msg_entry {
        op_context: Any,
        _flags: u64,
        len: usize,
    }
    struct fi_cq_err_entry {
        op_context: Any,
        _flags_to_olen: [u64; 6],
        err: c_int,
        prov_errno: c_int,
        err_data: Any,
        err_data_size: usize,
        _src_addr: u64,
    }

    struct fid_ep {
        _fid: fid,
        ops: *mut fi_ops_ep,
        cm: *mut fi_ops_cm,
        msg: *mut fi_ops_msg,
        rma: *mut fi_ops_rma,
        tagged: *mut fi_ops_tagged,
    }
    struct fi_ops_ep {
        _size: usize,
        cancel: unsafe extern "C" fn(*mut fid, Any) -> isize,
    }
    struct fi_ops_tagged {
        _size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Any, u64, u64, u64, Any) -> isize,
        _recvv_and_recvmsg: [Any; 2],
        send: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, Any, u64, u64, Any) -> isize,
    }
    struct fi_ops_cm {
        _size_and_setname: [usize; 2],
        getname: unsafe extern "C" fn(*mut fid, *mut u8, *mut usize) -> c_int,
    }
    struct fi_ops_msg {
        _size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, Any, u64, Any) -> isize,
        _recvv_and_recvmsg: [Any; 2],
        send: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, Any, u64, Any) -> isize,
        _sendv: Any,
        sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        inject: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, u64) -> isize,
    }
    struct fi_msg {
        msg_iov: *const iovec,
        desc: *mut Any,
        iov_count: usize,
        addr: u64,
        context: Any,
        data: u64,
    }
    struct fi_ops_rma {
        _size_to_readv: [usize; 3],
        readmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
        _write_and_writev: [Any; 2],
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
    struct fi_msg_rma {
        msg_iov: *const iovec,
        desc: *mut Any,
        iov_count: usize,
        addr: u64,
        rma_iov: *const fi_rma_iov,
        rma_iov_count: usize,
        context: Any,
        data: u64,
    }
    struct fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    fn compiles(claims: &[String]) -> bool {
        let headers = ["stddef", "rdma/fi_cm", "rdma/fi_errno", "rdma/fi_rma", "rdma/fi_tagged"]
            .map(|it| format!("#include <{it}.h>\n"));
        let claims: String = claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")).collect();
        let compiler = Command::new("cc").args(["-fsyntax-only", "-w", "-xc", "-"]).stdin(Stdio::piped()).spawn();
        let Ok(mut compiler) = compiler else { return false };
        let is_written = compiler.stdin.take().unwrap().write_all((headers.concat() + &claims).as_bytes()).is_ok();
        compiler.wait().unwrap().success() && is_written
    }

    #[test]
    fn every_constant_and_field_is_as_the_headers_have_it() {
        if !compiles(&[]) {
            assert!(std::env::var_os("CI").is_none(), "CI needs libfabric-dev");
            return eprintln!("skipped: it needs a C compiler and libfabric-dev");
        }
        assert!(compiles(&super::claims()));
    }
}
