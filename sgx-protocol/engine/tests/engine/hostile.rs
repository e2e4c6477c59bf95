//! Requests and events with fields replaced at random. The engine must not
//! panic, break the platform's contract or lose a page.

use sgx_protocol::platform::Platform;
use zerocopy::transmute;

use crate::prelude::*;

/// Xorshift, so that every run is the same.
struct Random {
    state: u64,
    values: Vec<u64>,
}

impl Random {
    fn next(&mut self) -> u64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        self.state
    }

    fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    /// Mostly a value at, or next to, one that means something.
    fn value(&mut self) -> u64 {
        let index = self.below(self.values.len());
        let near = self.values[index];
        match self.below(8) {
            0 => self.next(),
            1 => near.wrapping_sub(1),
            2 => near.wrapping_sub(PAGE),
            3 => self.below(64) as u64,
            _ => near,
        }
    }

    /// Replaces up to two words after the head.
    fn spoil<T: Request>(&mut self, mut request: T) -> T {
        for _ in 0..self.below(3) {
            let offset =
                size_of::<Head>() + 8 * self.below((size_of::<T>() - size_of::<Head>()) / 8);
            request.as_mut_bytes()[offset..][..8].copy_from_slice(&self.value().to_le_bytes());
        }
        request
    }

    fn step(&mut self) -> Step {
        let mut words = [(); 20].map(|()| self.value());
        words[0] %= 9;
        let vector = [1, 3, 6, 6, 6, 13, 14, 29, 255][self.below(9)];
        let raised = event(vector, self.value(), self.value());
        let at_enclu = self.below(2) == 0;
        Box::new(move |context, _| {
            *context = transmute!(words);
            if at_enclu {
                context.rip = ENCLU;
            }
            raised
        })
    }
}

#[test]
fn nothing_panics_or_leaks() {
    let mut app = App::new();
    let mut edges = vec![
        0,
        PAGE,
        1 << 32,
        1 << 47,
        !0 << 47,
        BASE + SIZE,
        HOLE,
        EPC_BASE,
    ];
    edges.extend(app.pages.keys());
    let mut random = Random {
        state: 0x9e37_79b9_7f4a_7c15,
        values: edges,
    };
    let building = app.driver.ecreate(&Page::secs()).ok().enclave;
    let eadd = Eadd {
        flags: 0,
        ..app
            .driver
            .eadd_request(building, BASE, REG | R, &vec![Page::filled(0); 2])
    };
    let list = app.driver.guest(&0u8);
    let mut exits = std::collections::BTreeSet::new();

    for _ in 0..5000 {
        app.driver.cpu.tick_elapsed = random.below(4) == 0;
        let (space, page) = (app.space, random.below(64) as u32);
        match random.below(8) {
            0 => _ = app.driver.call(random.spoil(eadd)),
            1 => {
                let request = Eextend {
                    enclave: building,
                    page,
                    ..Eextend::default()
                };
                app.driver.call(random.spoil(request));
            }
            2 => {
                let entry = [
                    random.value(),
                    random.value(),
                    random.next() & 0x7_0000_0003,
                    0,
                ];
                app.driver
                    .fake()
                    .write_guest(list, zerocopy::IntoBytes::as_bytes(&entry))
                    .unwrap();
                app.driver.call(random.spoil(Map {
                    space,
                    list,
                    count: 1,
                    ..Map::default()
                }));
            }
            3 => {
                app.driver.unmap(space, random.value(), random.value());
                app.driver.cpu.tick_elapsed = false;
                app.driver.destroy_space(space).ok();
                app.attach();
            }
            _ => {
                let mut request = app.eenter(tcs_address(random.below(4) as u64));
                request.registers.rax += random.next() % 2;
                // The frame is the enclave's to spoil, and to make sound again.
                let frame = app.pages[&(request.registers.rbx + PAGE * (1 + random.next() % 2))];
                app.driver
                    .write_epc(frame, ssa::GPR, [(); 23].map(|()| random.value()));
                app.driver.cpu.script = [random.step(), random.step(), Box::new(tick)].into();
                let answer = app.driver.call(random.spoil(request));
                if answer.status() == Status::OK {
                    exits.insert(answer.outcome.exit.0);
                }
            }
        }
    }
    assert_eq!(
        Vec::from_iter(exits),
        [1, 2, 3, 4],
        "some kind of exit was never reached"
    );

    app.driver.cpu.tick_elapsed = false;
    app.destroy();
    for page in (0..EPC_PAGES).chain(0..EPC_PAGES) {
        app.driver.eremove(building, &[page]);
    }
    assert_eq!(app.driver.query().free_epc_pages, EPC_PAGES);
}
