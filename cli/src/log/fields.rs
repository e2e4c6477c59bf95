//! The fields in a record's body. An intruder in the guest's kernel can make a body of any bytes.

use jiff::Timestamp;
use nestedsgx_abi::log::{LOG_DENY, LogCall, LogEvent, LogKind, LogProgram, LogRules};
use nestedsgx_verifier::json::merge;
use nestedsgx_verifier::lock;
use nestedsgx_verifier::log::{FROM_GUEST, FROM_MONITOR, Record};
use serde_json::{Value, json};
use zerocopy::FromBytes;

use super::rules::{self, Calls};

/// The types of audit record that rules usually bring, from Linux's include/uapi/linux/audit.h.
const AUDIT_TYPES: [(u32, &str); 16] = [
    (1005, "USER"),
    (1006, "LOGIN"),
    (1300, "SYSCALL"),
    (1302, "PATH"),
    (1303, "IPC"),
    (1305, "CONFIG_CHANGE"),
    (1306, "SOCKADDR"),
    (1307, "CWD"),
    (1309, "EXECVE"),
    (1320, "EOE"),
    (1325, "NETFILTER_CFG"),
    (1326, "SECCOMP"),
    (1327, "PROCTITLE"),
    (1330, "KERN_MODULE"),
    (1334, "BPF"),
    (1400, "AVC"),
];

/// The record's time, its kind and then its other fields. `text` turns the guest's bytes into a string.
pub fn of(record: &Record, text: &dyn Fn(&[u8]) -> String) -> Value {
    let known = match record.header.origin.get() {
        FROM_GUEST => of_guest(&record.body, text),
        FROM_MONITOR => of_monitor(&record.body),
        _ => None,
    };
    known.unwrap_or_else(|| {
        json!({
            "time": null,
            "kind": "unknown",
            "origin": record.header.origin.get(),
            "body": hex::encode(&record.body),
        })
    })
}

/// The monitor has no clock. No record of the guest's is ever shown as one of these kinds.
fn of_monitor(body: &[u8]) -> Option<Value> {
    if let Some(status) = lock::status_in(body) {
        return Some(json!({
            "time": null,
            "kind": "lock",
            "code_bytes": status.code_bytes.get(),
            "sites": status.sites.get(),
            "grace": status.grace.get(),
        }));
    }
    let violation = lock::violation_in(body)?;
    Some(json!({
        "time": null,
        "kind": "violation",
        "access": if violation.is_fetch == 1 { "run" } else { "write" },
        "address": format!("{:#x}", violation.address),
        "rip": format!("{:#x}", violation.rip),
        "vcpu": violation.vcpu.get(),
        "ring": violation.ring,
    }))
}

fn of_guest(body: &[u8], text: &dyn Fn(&[u8]) -> String) -> Option<Value> {
    let (event, rest) = LogEvent::read_from_prefix(body).ok()?;
    let (kind, details) = match event.kind {
        LogKind::START => ("start", start(LogRules::read_from_bytes(rest).ok()?)),
        LogKind::CALL => ("call", call(rest, text)?),
        LogKind::PROGRAM => ("program", program(rest, text)?),
        LogKind::MODULE => ("module", json!({ "name": text(rest) })),
        LogKind::LINE => ("line", json!({ "text": text(rest) })),
        LogKind::AUDIT => ("audit", audit(rest, text)?),
        _ => return None,
    };
    let time = Timestamp::from_nanosecond(event.time.into()).ok()?;
    let fields = json!({ "time": format!("{time:.6}"), "kind": kind });
    // An audit record may be made in an interrupt, and names its own task if it has one.
    if event.kind == LogKind::AUDIT {
        return Some(merge(fields, details));
    }
    let task = json!({
        "pid": event.pid,
        "ppid": event.ppid,
        "uid": event.uid,
        "euid": event.euid,
        "auid": Some(event.auid).filter(|&auid| auid != u32::MAX),
        "comm": text(strings(&event.comm).next()?),
    });
    Some(merge(merge(fields, task), details))
}

fn strings(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0)
}

fn start(rules: LogRules) -> Value {
    json!({
        "ahead": Value::from_iter(Calls(rules.calls).names()),
        "when_full": if rules.flags & LOG_DENY != 0 { "deny" } else { "drop" },
    })
}

fn call(bytes: &[u8], text: &dyn Fn(&[u8]) -> String) -> Option<Value> {
    let (call, texts) = LogCall::read_from_prefix(bytes).ok()?;
    let copied = (0..call.arguments.len()).filter(|index| call.texts >> index & 1 != 0);
    let hints = copied
        .zip(strings(texts))
        .map(|(index, hint)| (index.to_string(), text(hint)));
    Some(json!({
        "name": rules::name(call.number, call.bits),
        "bits": call.bits,
        // Many readers of JSON would round a number of 64 bits.
        "arguments": call.arguments.map(|argument| format!("{argument:#x}")),
        "hints": Value::from_iter(hints),
    }))
}

fn program(bytes: &[u8], text: &dyn Fn(&[u8]) -> String) -> Option<Value> {
    let (program, rest) = LogProgram::read_from_prefix(bytes).ok()?;
    let mut parts = rest.splitn(3, |&byte| byte == 0);
    let (name, path, arguments) = (parts.next()?, parts.next()?, parts.next()?);
    let words = arguments.split_inclusive(|&byte| byte == 0);
    Some(json!({
        "name": text(name),
        "path": text(path),
        "arguments": Value::from_iter(words.map(|word| text(word.strip_suffix(b"\0").unwrap_or(word)))),
        "missing_bytes": (program.argument_bytes as usize).saturating_sub(arguments.len()),
    }))
}

fn audit(bytes: &[u8], text: &dyn Fn(&[u8]) -> String) -> Option<Value> {
    let (number, message) = u32::read_from_prefix(bytes).ok()?;
    let known = AUDIT_TYPES.iter().find(|(known, _)| *known == number);
    Some(json!({ "type": number, "name": known.map(|(_, name)| name), "text": text(message) }))
}
