//! Fails in the way that its argument names. A test expects the numbers of these lines.

/// It is on one line, as the stack may end at any of its instructions.
#[rustfmt::skip]
#[expect(unconditional_recursion)]
fn descend() { descend() }

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("stack") => descend(),
        Some("heap") => drop(std::hint::black_box(vec![1u8; 4 << 20])),
        Some("threads") => drop(std::thread::spawn(|| ())),
        // SAFETY: the first page is never mapped, so this writes nothing.
        _ => unsafe {
            (8 as *mut u8).write_volatile(1);
        },
    }
}
