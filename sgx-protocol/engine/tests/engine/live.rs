//! Changing the pages of an enclave that runs: the driver's calls and the enclave's leaves.

use std::sync::mpsc;

use crate::prelude::*;

pub const EACCEPT: u64 = 5;
pub const EMODPE: u64 = 6;
pub const EACCEPTCOPY: u64 = 7;

/// The TCS that runs those leaves, and where their SECINFO lies.
pub const HELPER: u64 = TCS0 + 0x30 * PAGE;
pub const SECINFO: u64 = HELPER + 2 * PAGE + 0x40;

pub const ZF: u64 = 0x40;

/// What a leaf left in RAX, or how it faulted.
pub type LeafResult = Result<u64, Fault>;

impl Driver {
    /// EBLOCK or ETRACK.
    pub fn page_list(&mut self, call: Call, enclave: u64, pages: &[u32]) -> PageList {
        let request = PageList {
            enclave,
            list: self.guest(pages),
            count: pages.len() as u32,
            ..PageList::default()
        };
        self.call_as(call, request)
    }

    /// EMODPR or EMODT.
    pub fn modify(&mut self, call: Call, enclave: u64, page: u32, flags: u64) -> Modify {
        let request = Modify {
            enclave,
            secinfo: [flags, 0, 0, 0, 0, 0, 0, 0],
            list: self.guest(&page),
            count: 1,
            ..Modify::default()
        };
        self.call_as(call, request)
    }

    /// EWB or ELDU of one entry, which gets the call's outputs.
    pub fn paging(&mut self, call: Call, enclave: u64, entry: &mut PagingEntry) -> Paging {
        let request = Paging {
            enclave,
            list: self.guest(entry),
            count: 1,
            ..Paging::default()
        };
        let answer = self.call_as(call, request);
        *entry = self.read_guest(request.list);
        answer
    }

    pub fn eaug(&mut self, enclave: u64, linear: u64) -> Eaug {
        self.call(Eaug {
            enclave,
            linear,
            ..Eaug::default()
        })
    }

    pub fn epa(&mut self, enclave: u64) -> Epa {
        self.call(Epa {
            enclave,
            ..Epa::default()
        })
    }
}

impl App {
    pub fn augment(&mut self, linear: u64) -> u32 {
        let page = self.driver.eaug(self.enclave, linear).ok().page;
        self.pages.insert(linear, page);
        page
    }

    pub fn emodpr(&mut self, linear: u64, flags: u64) -> Modify {
        (self.driver).modify(Call::EMODPR, self.enclave, self.pages[&linear], flags)
    }

    pub fn emodt(&mut self, linear: u64, flags: u64) -> Modify {
        (self.driver).modify(Call::EMODT, self.enclave, self.pages[&linear], flags)
    }

    pub fn eblock(&mut self, linear: u64) -> PageList {
        (self.driver).page_list(Call::EBLOCK, self.enclave, &[self.pages[&linear]])
    }

    pub fn etrack(&mut self, linear: u64) -> PageList {
        (self.driver).page_list(Call::ETRACK, self.enclave, &[self.pages[&linear]])
    }

    /// EMODPR and ETRACK.
    pub fn restrict(&mut self, linear: u64, flags: u64) {
        self.emodpr(linear, flags).ok();
        self.etrack(linear).ok();
    }

    /// EMODT and ETRACK.
    pub fn retype(&mut self, linear: u64, flags: u64) {
        self.emodt(linear, flags).ok();
        self.etrack(linear).ok();
    }

    /// The access, as SECINFO's flags, that the page has after the driver has asked for all.
    pub fn access(&mut self, linear: u64) -> u64 {
        self.remap(linear, R | W | X);
        match self.driver.fake().mappings(linear)[..] {
            [] => 0,
            [(_, access)] => R | (u64::from(access.write) * W) | (u64::from(access.execute) * X),
            _ => panic!("the enclave has several address spaces"),
        }
    }

    /// Runs one leaf, with the driver naming the page at `hint`. A fault is undone by
    /// resuming, so that the TCS can be entered again.
    pub fn leaf_with(&mut self, operands: [u64; 4], hint: u64) -> LeafResult {
        let (sender, receiver) = mpsc::channel();
        self.then(move |context, _| {
            context.rflags |= 0x8d5;
            enclu(context, operands)
        });
        self.then(move |context, cpu| {
            sender.send(*context).unwrap();
            eexit(context, cpu)
        });
        let answer = self.driver.call(Enter {
            fault_page: self.pages.get(&hint).copied().unwrap_or(NO_PAGE),
            ..self.eenter(HELPER)
        });
        if answer.ok().outcome.exit == Exit::EXCEPTION {
            self.enter(answer);
            assert_eq!(receiver.recv().unwrap().rip, ENCLU);
            let seen = answer.outcome;
            return Err((seen.vector, seen.error_code, seen.address));
        }
        let after = receiver.try_recv().unwrap();
        assert_eq!(after.rip, ENCLU + 3);
        let status = match operands[0] {
            EACCEPT | EACCEPTCOPY | 1 => u64::from(after.gpr[0] != 0) * ZF,
            _ => 0x8d5,
        };
        assert_eq!(after.rflags & 0x8d5, status);
        Ok(after.gpr[0])
    }

    pub fn set_secinfo(&self, words: [u64; 8]) {
        let page = self.pages[&(SECINFO - SECINFO % PAGE)];
        (self.driver).write_epc(page, (SECINFO % PAGE) as usize, words);
    }

    /// One of SGX2's leaves, with [`CONSTANTS`] as the source of a copy.
    pub fn leaf(&mut self, leaf: u64, linear: u64, flags: u64) -> LeafResult {
        self.set_secinfo([flags, 0, 0, 0, 0, 0, 0, 0]);
        self.leaf_with([leaf, SECINFO, linear, CONSTANTS], linear)
    }

    /// A paging entry for the page at `linear`, with a new version array and a new guest page.
    pub fn paging_entry(&mut self, linear: u64) -> PagingEntry {
        PagingEntry {
            content: self.driver.guest(&0u8),
            page: self.pages[&linear],
            version_page: self.driver.epa(self.enclave).ok().page,
            version_slot: 511,
            ..PagingEntry::default()
        }
    }

    pub fn ewb(&mut self, entry: &mut PagingEntry) -> Paging {
        self.driver.paging(Call::EWB, self.enclave, entry)
    }

    pub fn evict(&mut self, linear: u64) -> PagingEntry {
        let mut entry = self.paging_entry(linear);
        self.eblock(linear).ok();
        self.etrack(linear).ok();
        self.ewb(&mut entry).ok();
        self.pages.remove(&linear);
        entry
    }

    pub fn eldu(&mut self, mut entry: PagingEntry) -> Paging {
        let answer = self.driver.paging(Call::ELDU, self.enclave, &mut entry);
        if answer.status() == Status::OK {
            self.pages.insert(entry.pcmd.linear, entry.page);
        }
        answer
    }

    /// Runs `work` on another vCPU while a thread is inside the first TCS.
    pub fn while_inside(&mut self, work: impl FnOnce(&mut App) + Send + 'static) -> Enter {
        let mut other = self.another_vcpu();
        self.run(move |_, _| {
            work(&mut other);
            Event::Tick
        })
    }

    /// The page of another enclave that has the same layout.
    pub fn foreign_page(&self) -> u32 {
        Image::new().load(self.driver.another_vcpu()).pages[&DATA]
    }

    pub fn fill_epc(&self) {
        use sgx_protocol::platform::Platform;
        while self.driver.fake().allocate_epc().is_ok() {}
    }
}
