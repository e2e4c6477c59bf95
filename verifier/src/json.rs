//! Verdicts and evidence as JSON. The command and every binding show these same fields, which
//! `docs/reference/verifier.md` lists.

use hex::encode;
use nestedsgx_abi::quote::ReportBody;
use serde_json::{Map, Value, json};
use snp::report::{FirmwareVersion, GuestPolicy, Report, Signer};
use snp::tcb::{Product, TcbVersion};

use crate::{Boot, Claims, FamilyId, Name, Service, Verdict, possible_products};

/// The fields of one object followed by those of another, which win.
pub fn merge(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.retain(|key, _| !second.contains_key(key));
        first.extend(second);
    }
    first
}

/// An SNP report. `certified` is the product that certificates vouch for, if they were checked.
pub fn report(report: &Report, certified: Option<Product>) -> Value {
    let products = certified.map_or_else(|| possible_products(report), |product| vec![product]);
    // Where two products are possible, they have the same layout.
    let tcb = |tcb: TcbVersion| {
        let components = tcb.components(*products.first()?);
        Some(Map::from_iter(components.map(|(component, version)| {
            (component.name().into(), version.into())
        })))
    };
    let firmware =
        |version: FirmwareVersion| format!("{}.{}.{}", version.major, version.minor, version.build);
    let signed = report.id_key().is_some();
    json!({
        "product": if let [product] = products[..] { Some(product.name()) } else { None },
        "version": report.version,
        "vmpl": report.vmpl,
        "signer": report.signer().map(Signer::name),
        "guest_policy": guest_policy(report.policy),
        "platform_info": format!("{:#x}", report.platform_info),
        "cpuid": report.cpuid().map(|cpu| json!({ "family": cpu.family, "model": cpu.model, "stepping": cpu.stepping })),
        "chip_id": encode(report.chip_id),
        "firmware": firmware(report.current_firmware),
        "committed_firmware": firmware(report.committed_firmware),
        "reported_tcb": tcb(report.reported_tcb),
        "current_tcb": tcb(report.current_tcb),
        "committed_tcb": tcb(report.committed_tcb),
        "launch_tcb": tcb(report.launch_tcb),
        "mitigations": report.mitigations().map(|[launch, current]| {
            json!({ "launch": format!("{launch:#x}"), "current": format!("{current:#x}") })
        }),
        "measurement": encode(report.measurement),
        "id_key_digest": report.id_key().map(encode),
        "author_key_digest": report.author_key().map(encode),
        "family_id": signed.then(|| FamilyId(report.family_id).to_string()),
        "image_id": signed.then(|| encode(report.image_id)),
        "guest_svn": report.guest_svn,
        "host_data": encode(report.host_data),
        "report_id": encode(report.report_id),
        "report_data": encode(report.report_data),
    })
}

/// The guest policy of an image or a report.
pub fn guest_policy(policy: u64) -> Value {
    let flags = GuestPolicy::from_bits_retain(policy);
    json!({
        "bits": format!("{policy:#x}"),
        "debug": flags.contains(GuestPolicy::DEBUG),
        "migration_agent": flags.contains(GuestPolicy::MIGRATION_AGENT),
        "smt": flags.contains(GuestPolicy::SMT),
    })
}

/// An enclave's report.
pub fn enclave(body: &ReportBody) -> Value {
    json!({
        "mrenclave": encode(body.mrenclave),
        "mrsigner": encode(body.mrsigner),
        "isv_prod_id": body.isv_prod_id.get(),
        "isv_svn": body.isv_svn.get(),
        "debug": body.is_debug(),
        "resident": body.is_resident(),
        "attributes": attributes(body.flags.get(), body.xfrm.get()),
        "misc_select": format!("{:#x}", body.misc_select.get()),
        "cpu_svn": encode(body.cpu_svn),
        "isv_family_id": encode(body.isv_family_id),
        "isv_ext_prod_id": encode(body.isv_ext_prod_id),
        "config_id": encode(body.config_id),
        "config_svn": body.config_svn.get(),
        "report_data": encode(body.report_data),
    })
}

/// An enclave's ATTRIBUTES, or a mask for them.
pub fn attributes(flags: u64, xfrm: u64) -> Value {
    json!({ "flags": format!("{flags:#x}"), "xfrm": format!("{xfrm:#x}") })
}

/// For a quote, `report_data` is the enclave's: the SNP report's only names the AIK.
fn claims(claims: &Claims) -> Value {
    let chain = json!({
        "emulated": claims.emulated,
        "revocation_checked": claims.revocation_checked,
        "minimum_tcb_checked": claims.minimum_tcb_checked,
        "key_digest": claims.key_digest.map(encode),
        "monitor_name": claims.monitor_name.as_ref().map(Name::as_str),
        "enclave_name": claims.enclave_name.as_ref().map(Name::as_str),
    });
    let platform = merge(chain, report(&claims.report, claims.product));
    let enclave = claims.enclave.as_ref().map_or(Value::Null, enclave);
    let services = claims.services.as_deref().map_or(Value::Null, services);
    let boot = claims.boot.as_ref().map_or(Value::Null, boot);
    #[cfg(feature = "log")]
    let services = match crate::log::head(claims) {
        Some(head) => merge(services, json!({ "log": crate::log::describe(&head) })),
        None => services,
    };
    #[cfg(feature = "lock")]
    let services = match crate::lock::status(claims) {
        Some(status) => merge(services, json!({ "lock": crate::lock::describe(&status) })),
        None => services,
    };
    [enclave, services, boot].into_iter().fold(platform, merge)
}

fn boot(
    Boot {
        rule,
        pcrs,
        endorsement_key,
    }: &Boot,
) -> Value {
    json!({
        "boot_name": rule.name.as_ref().map(Name::as_str),
        "kernel": rule.kernel.to_string(),
        "initrd": rule.initrd.map(|digest| digest.to_string()),
        "command_line": rule.command_line.to_string(),
        "pcr1": pcrs[1].to_string(),
        "pcr1_checked": rule.pcr1.is_some(),
        "pcrs": pcrs.map(|pcr| pcr.to_string()),
        "endorsement_key": encode(endorsement_key),
    })
}

fn services(services: &[Service]) -> Value {
    let entry = |service: &Service| json!({ "guid": service.guid, "name": service.name(), "manifest": encode(&service.manifest) });
    json!({ "services": Value::from_iter(services.iter().map(entry)) })
}

/// A verdict, with its claims at the top level.
pub fn verdict(verdict: &Verdict) -> Value {
    match verdict {
        Verdict::Trusted(trusted) => merge(json!({ "trusted": true }), claims(trusted)),
        Verdict::Refused {
            refusal,
            unverified,
        } => {
            let outcome = json!({
                "trusted": false,
                "reason": refusal.reason.code(),
                "link": refusal.link.code(),
                "message": refusal.message,
                "expected": refusal.mismatch.as_ref().map(|values| &values.expected),
                "found": refusal.mismatch.as_ref().map(|values| &values.found),
                "hint": refusal.hint,
            });
            let unread = json!({
                "emulated": false, "revocation_checked": false, "minimum_tcb_checked": false,
                "version": null, "vmpl": null, "reported_tcb": null, "measurement": null,
            });
            merge(outcome, unverified.as_ref().map_or(unread, claims))
        }
    }
}
