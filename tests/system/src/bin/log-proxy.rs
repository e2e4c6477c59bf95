//! Usage: `log-proxy TRICK COMMAND...`
//!
//! Stands between the log's collector and the command that reaches the guest, as an intruder would.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use rustix::process::{Signal, getppid, kill_process};

fn split(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let size =
        |bytes: &[u8]| Some(20 + usize::from(u16::from_le_bytes(*bytes.get(18..)?.first_chunk()?)));
    std::iter::from_fn(|| Some(bytes.split_off(..size(bytes)?)?.to_vec())).collect()
}

/// Changes the records, of which there are at least two.
fn tamper(trick: &str, bytes: &[u8]) -> Vec<u8> {
    let mut records = split(bytes);
    match trick {
        "edit" => *records[0].last_mut().unwrap() ^= 1,
        "swap" => records.swap(0, 1),
        // The numbers stay in order.
        "swap-and-renumber" => {
            let (first, rest) = records.split_at_mut(1);
            first[0][..8].swap_with_slice(&mut rest[0][..8]);
            records.swap(0, 1);
        }
        "drop-first" => drop(records.remove(0)),
        "drop-last" | "kill-in-records" => drop(records.pop()),
        _ => {}
    }
    records.concat()
}

fn main() -> io::Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let (trick, mut out) = (words[0].as_str(), io::stdout());
    let mut guest = Command::new(&words[1]);
    let mut guest = guest
        .args(&words[2..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut requests, mut answers) = (
        guest.stdin.take().unwrap(),
        BufReader::new(guest.stdout.take().unwrap()),
    );
    let kill_if = |point: &str| {
        if trick == point {
            kill_process(getppid().unwrap(), Signal::KILL).unwrap();
            std::process::exit(0);
        }
    };

    let mut answer = Vec::new();
    answers.read_until(b'\n', &mut answer)?;
    out.write_all(&[b"Last login: yesterday\n", &answer[..]].concat())?;
    for request in io::stdin().lines() {
        let request = request?;
        let words = Vec::from_iter(request.split(' '));
        if words[0] == "release" {
            fs::write("last-release", format!("{request}\n"))?;
            kill_if("kill-before-release");
        }
        writeln!(requests, "{request}")?;
        answer.clear();
        match words[..] {
            ["read", _, length] => {
                (&mut answers)
                    .take(length.parse().unwrap())
                    .read_to_end(&mut answer)?;
                answer = tamper(trick, &answer);
            }
            _ => _ = answers.read_until(b'\n', &mut answer)?,
        }
        match (words[0], trick) {
            ("head", "stale") => answer = fs::read("last-head")?,
            ("head", "endless") => answer = vec![b' '; 2 << 20],
            ("head", _) => fs::write("last-head", &answer)?,
            ("release", _) => kill_if("kill-after-release"),
            _ => {}
        }
        out.write_all(&answer)?;
        out.flush()?;
        if words[0] == "read" {
            kill_if("kill-in-records");
            kill_if("kill-after-records");
            if trick.starts_with("drop") {
                break;
            }
        }
    }
    drop(requests);
    guest.wait().map(drop)
}
