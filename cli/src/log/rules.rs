//! The system calls that the log stores ahead, as users name them.

use std::str::FromStr;

use syscalls::x86_64::Sysno;

/// The calls that load code into the kernel or another process. A collector needs none of them.
const DEFAULT_CALLS: &str = "bpf,delete_module,finit_module,init_module,ioperm,iopl,\
    kexec_file_load,kexec_load,perf_event_open,process_vm_writev,ptrace";

/// A set of x86-64 system calls, as in [`nestedsgx_abi::log::LogRules::calls`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls(pub [u64; 8]);

impl Calls {
    const LIMIT: u32 = u64::BITS * 8;

    pub fn numbers(self) -> impl Iterator<Item = u32> {
        (0..Self::LIMIT)
            .filter(move |number| self.0[*number as usize / 64] >> (number % 64) & 1 != 0)
    }

    pub fn names(self) -> impl Iterator<Item = String> {
        self.numbers().map(|number| name(number, 64))
    }
}

impl FromIterator<u32> for Calls {
    fn from_iter<T: IntoIterator<Item = u32>>(numbers: T) -> Self {
        let mut calls = Self::default();
        for number in numbers {
            calls.0[number as usize / 64] |= 1 << (number % 64);
        }
        calls
    }
}

impl FromStr for Calls {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = Vec::new();
        for word in text.split(',').map(str::trim) {
            match word {
                "none" => {}
                "default" => numbers.extend(DEFAULT_CALLS.parse::<Self>()?.numbers()),
                _ => numbers.push(number(word)?),
            }
        }
        Ok(Self::from_iter(numbers))
    }
}

fn number(word: &str) -> Result<u32, String> {
    let named = word.parse::<Sysno>().map(|call| call.id() as u32);
    (named
        .ok()
        .or(word.parse().ok())
        .filter(|&number| number < Calls::LIMIT))
    .ok_or_else(|| {
        format!("{word:?} is neither the name nor the number of a system call of x86-64")
    })
}

/// The name of a call through the interface with this many `bits`, or else its number.
pub fn name(number: u32, bits: u32) -> String {
    let name = match bits {
        32 => syscalls::x86::Sysno::new(number as usize).map(|call| call.name()),
        _ => Sysno::new(number as usize).map(|call| call.name()),
    };
    name.map_or_else(|| number.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> Result<Vec<u32>, String> {
        text.parse().map(|calls: Calls| calls.numbers().collect())
    }

    #[test]
    fn calls_are_named_or_numbered() {
        assert_eq!(numbers("ptrace, execve,511,ptrace"), Ok(vec![59, 101, 511]));
        assert_eq!(numbers("none"), Ok(vec![]));
        assert_eq!(numbers("default,read").unwrap().len(), 12);
        for text in ["", "exec", "512", "-1", "read,,write", "read write"] {
            assert!(numbers(text).is_err(), "{text}");
        }
        assert_eq!(
            [name(11, 64), name(11, 32), name(1 << 30, 64)],
            ["munmap", "execve", "1073741824"]
        );
    }
}
