//! Puts a ring on its reader's NUMA node.
//!
//! The reader polls a ring and waits for each of its lines, while the writer's stores can be late. But the writer touches
//! a ring first, and the kernel would put the pages on that side.

use libc::c_ulong;

use super::region::Region;

/// Where a ring has to be asked for, given the node that each end keeps to, if any.
pub(crate) fn node_for_ring(writer: Option<u16>, reader: Option<u16>) -> Option<u16> {
    reader.filter(|_| reader != writer)
}

/// Asks that untouched pages come from `node`, whichever process touches them. Containers may refuse, which only costs time.
pub(crate) fn prefer(pages: Region, node: u16) {
    let (node, bits) = (usize::from(node), c_ulong::BITS as usize);
    let mut mask: Vec<c_ulong> = vec![0; node / bits + 1];
    mask[node / bits] = 1 << (node % bits);
    // The kernel reads one bit fewer than it is told.
    let (mode, told) = (libc::MPOL_PREFERRED as c_ulong, mask.len() * bits + 1);
    // SAFETY: it reads only the mask, and changes no contents.
    unsafe { libc::syscall(libc::SYS_mbind, pages.start(), pages.len(), mode, mask.as_ptr(), told, 0_usize) };
}

#[cfg(test)]
mod tests {
    use rankwire_hardware::{Affinity, Shape};

    use super::*;

    #[test]
    fn a_ring_is_moved_only_to_a_reader_that_keeps_to_another_node() {
        let shape = Shape { sockets: 2, numas_in_socket: 2, l3s_in_numa: 6, cores_in_l3: 8, threads_in_core: 1 };
        let node = |cores: &[usize]| Affinity::described(shape, cores.to_vec()).location().numa;
        let for_ring = |writer, reader| node_for_ring(node(writer), node(reader));
        assert_eq!(for_ring(&[0], &[47]), None);
        assert_eq!(for_ring(&[0], &[48]), Some(1));
        assert_eq!(for_ring(&[191], &[0, 9]), Some(0));
        assert_eq!(for_ring(&[0, 100], &[150]), Some(3));
        assert_eq!(for_ring(&[150], &[0, 100]), None);
    }
}
