//! Verdicts and JSON as text for people.

use nestedsgx_abi::quote::ReportBody;
use nestedsgx_verifier::{Service, Verdict, json};
use serde_json::Value;
use snp::report::GuestPolicy;

/// The fields of a verdict that people see without `--json`.
const SUMMARY: &[&str] = &[
    "key_digest",
    "monitor_name",
    "enclave_name",
    "boot_name",
    "product",
    "version",
    "vmpl",
    "reported_tcb",
    "measurement",
    "id_key_digest",
    "author_key_digest",
    "family_id",
    "guest_svn",
    "mrenclave",
    "mrsigner",
    "isv_prod_id",
    "isv_svn",
    "resident",
    "report_data",
    "kernel",
    "initrd",
    "command_line",
    "pcr1",
    "log",
    "lock",
];

/// A verdict for people. Its first word is "trusted" or "refused".
pub fn summary(verdict: &Verdict) -> String {
    let trusted = match verdict {
        Verdict::Trusted(trusted) => trusted,
        Verdict::Refused { refusal, .. } => return format!("refused: {refusal}\n"),
    };
    let mut fields = json::verdict(verdict);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|key, _| SUMMARY.contains(&key.as_str()));
    }
    if let Some(services) = &trusted.services {
        let line = |it: &Service| format!("{} {}", it.guid, it.name().unwrap_or("unknown"));
        fields["services"] = services.iter().map(line).collect();
    }
    let debug = trusted.report.guest_policy().contains(GuestPolicy::DEBUG)
        || trusted.enclave.as_ref().is_some_and(ReportBody::is_debug);
    let notes = [
        (
            trusted.emulated,
            "note: emulated. The root is not AMD's, so no hardware protects this.\n",
        ),
        (
            debug,
            "note: debugging is allowed, so nothing in there is secret.\n",
        ),
        (
            trusted.key_digest.is_some(),
            "note: a certificate shows neither when it was made nor who has sent it.\n",
        ),
        (
            (trusted.boot.as_ref()).is_some_and(|boot| boot.rule.pcr1.is_none()),
            "note: the policy sets no pcr1, so any ACPI tables are accepted, and the kernel runs their code.\n",
        ),
        (
            !trusted.minimum_tcb_checked,
            "note: the policy sets no minimum TCB, so firmware with known flaws is accepted.\n",
        ),
        (
            !trusted.revocation_checked,
            "note: revocation was not checked; `nestedsgx fetch` or --crl does that.\n",
        ),
    ];
    let notes: String = notes
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| *note)
        .collect();
    format!("trusted\n{}{notes}", table(&fields, "  "))
}

/// The fields as JSON, or as a table for people.
pub fn fields(object: &Value, as_json: bool) -> String {
    match as_json {
        true => format!("{object:#}\n"),
        false => table(object, ""),
    }
}

/// One line for each field that has a value. Objects of short values take one line too.
pub fn table(object: &Value, indent: &str) -> String {
    let plain = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let row = |(key, value): (&String, &Value)| {
        let text = match value {
            Value::Null => return String::new(),
            Value::Object(fields) if fields.values().any(|value| plain(value).len() > 18) => {
                return format!("{indent}{key}\n{}", table(value, &format!("{indent}  ")));
            }
            Value::Object(fields) => {
                let pairs = fields
                    .iter()
                    .map(|(key, value)| format!("{key}={}", plain(value)));
                pairs.collect::<Vec<_>>().join(" ")
            }
            Value::Array(items) => items
                .iter()
                .map(plain)
                .collect::<Vec<_>>()
                .join(&format!("\n{:21}", "")),
            _ => plain(value),
        };
        format!("{:20} {text}", format!("{indent}{key}"))
            .trim_end()
            .to_owned()
            + "\n"
    };
    object.as_object().into_iter().flatten().map(row).collect()
}
