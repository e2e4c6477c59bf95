//! The request blocks that change an enclave's pages while it runs: SGX2, paging and debugging.
//!
//! They came with version 2 of the protocol, and follow the rules of [`crate::call`].

use crate::call::Head;

declare! {
    /// Adds a page of zeros to an initialized enclave. It is pending until the enclave
    /// accepts it. As on SGX, it is for the driver to refuse a second page at one address.
    struct Eaug {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// The page's linear address.
        linear: u64,
        /// Out: the EPC page.
        page: u32,
        /// Zero.
        reserved: [u32; 3],
    }

    /// The block of EMODPR, which narrows pages' rights, and of EMODT, which turns them
    /// into TCSs or trims them. Each page is untracked afterwards.
    struct Modify {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// Intel's SECINFO, for all the pages.
        secinfo: [u64; 8],
        /// The guest physical address of a list of 32-bit EPC page numbers.
        list: u64,
        /// The length of the list.
        count: u32,
        /// In and out: how many entries are complete.
        done: u32,
        /// Zero.
        reserved: [u32; 2],
    }

    /// The block of EBLOCK and ETRACK.
    ///
    /// EBLOCK closes pages for eviction, and leaves them untracked. Nothing new can reach a
    /// page that is blocked or untracked: MAP maps nothing, and a thread that needs it misses.
    ///
    /// ETRACK ends what could reach the untracked pages in the list before. It unmaps them from
    /// all of the enclave's address spaces and every TLB. It is unfinished for as long as a
    /// thread uses one as its TCS, its SSA frame or an operand, which ends with that thread's
    /// next exit. It passes over pages that are tracked.
    struct PageList {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// The guest physical address of a list of 32-bit EPC page numbers.
        list: u64,
        /// The length of the list.
        count: u32,
        /// In and out: how many entries are complete.
        done: u32,
        /// Zero.
        reserved: [u32; 2],
    }

    /// How many versions a version array holds.
    constant VERSION_SLOTS(512)

    /// Gives an enclave an empty version array. EREMOVE frees it at any time, after which
    /// the pages whose versions it held can never be loaded.
    struct Epa {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// Out: the EPC page.
        page: u32,
        /// Zero.
        reserved: [u32; 3],
    }

    /// What must be kept beside an evicted page's content. None of it is secret.
    struct Pcmd {
        /// The page's linear address.
        linear: u64,
        /// Its type, rights and state, as SECINFO.FLAGS.
        flags: u64,
        /// The AES-GCM tag over content, address, flags, enclave and version.
        mac: [u64; 2],
    }

    /// One page for EWB or ELDU.
    struct PagingEntry {
        /// The guest physical address of the page that EWB fills and ELDU reads.
        content: u64,
        /// Out of EWB, into ELDU.
        pcmd: Pcmd,
        /// The EPC page: into EWB, out of ELDU.
        page: u32,
        /// The EPC page of one of the enclave's version arrays.
        version_page: u32,
        /// The slot in it, which EWB needs empty and fills, and ELDU empties.
        version_slot: u32,
        /// Zero.
        reserved: [u32; 3],
    }

    /// The block of EWB, which encrypts and frees pages that are blocked and tracked, and of
    /// ELDU, which loads them again, each once. An entry's outputs hold once `done` has passed it.
    struct Paging {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// The guest physical address of the list of paging entries.
        list: u64,
        /// The length of the list.
        count: u32,
        /// In and out: how many entries are complete.
        done: u32,
        /// Zero.
        reserved: [u32; 2],
    }

    /// The block of EDBGRD and EDBGWR, which reach any regular page of an enclave with the
    /// DEBUG attribute, whatever its rights. Of a TCS, EDBGRD reads the first 72 bytes, and
    /// EDBGWR writes FLAGS.
    struct DebugAccess {
        /// The common head.
        head: Head,
        /// The enclave's handle.
        enclave: u64,
        /// The guest physical address of a page whose start holds or receives the bytes.
        data: u64,
        /// The EPC page.
        page: u32,
        /// The offset in that page, a multiple of 8.
        offset: u32,
        /// How many bytes: a multiple of 8, within the page.
        length: u32,
        /// Zero.
        reserved: [u32; 3],
    }
}
