//! The end of the program's output, in which its runtime may have said why it failed.

use std::io::{self, Write};
use std::sync::Mutex;

const SIZE: usize = 4096;

/// The last bytes of standard output and of standard error. A process runs one program.
static TAILS: [Mutex<Vec<u8>>; 2] = [const { Mutex::new(Vec::new()) }; 2];

/// A writer that remembers the end of what has gone through it.
pub struct Remembering<W> {
    pub sink: W,
    pub is_stderr: bool,
}

impl<W: Write> Write for Remembering<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = &bytes[..self.sink.write(bytes)?];
        let tail = TAILS[usize::from(self.is_stderr)].lock();
        let mut tail = tail.expect("no holder of the lock panics");
        tail.extend(&written[written.len().saturating_sub(SIZE)..]);
        let excess = tail.len().saturating_sub(SIZE);
        tail.drain(..excess);
        Ok(written.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// The end of both streams, as text.
pub fn last_words() -> String {
    let tail = |tail: &Mutex<Vec<u8>>| tail.lock().expect("no holder of the lock panics").clone();
    String::from_utf8_lossy(&TAILS.each_ref().map(tail).join(&b'\n')).into()
}
