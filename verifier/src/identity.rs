//! Checks that the monitor and the enclave in authentic evidence are those that the policy names.

use std::fmt::Display;

use nestedsgx_abi::quote::ReportBody;
use snp::report::Report;

use crate::refusal::alternatives;
use crate::{
    EnclaveRule, FamilyId, Hex, Link, MonitorRule, Name, Policy, Reason, Refusal, ReportData,
};

/// The result of one of a rule's comparisons. All rules of one kind make the same comparisons in
/// the same order, so [`any_rule`] can tell which rule came closest to matching.
pub(crate) struct Test {
    pub holds: bool,
    pub reason: Reason,
    pub field: &'static str,
    pub expected: String,
    pub found: String,
}

fn show(value: &Option<impl Display>) -> String {
    value.as_ref().map_or("none".into(), ToString::to_string)
}

/// A test that holds if the two values are equal or both absent.
pub(crate) fn same<T: PartialEq + Display>(
    reason: Reason,
    field: &'static str,
    expected: Option<T>,
    found: Option<T>,
) -> Test {
    Test {
        holds: expected == found,
        reason,
        field,
        expected: show(&expected),
        found: show(&found),
    }
}

/// A test that holds if `found` equals `expected`, or if the rule expects no particular value.
pub(crate) fn equal<T: Copy + PartialEq + Display>(
    reason: Reason,
    field: &'static str,
    expected: Option<T>,
    found: T,
) -> Test {
    same(reason, field, expected.or(Some(found)), Some(found))
}

fn at_least<T: Ord + Display>(
    reason: Reason,
    field: &'static str,
    least: Option<T>,
    found: T,
) -> Test {
    let expected = format!("at least {}", show(&least));
    Test {
        holds: least.is_none_or(|least| found >= least),
        reason,
        field,
        expected,
        found: found.to_string(),
    }
}

/// Returns the index of the first rule whose tests all hold. Otherwise the refusal names the test that
/// stopped the rules that got furthest, and lists the values that those rules would have accepted.
pub(crate) fn any_rule<const N: usize>(
    link: Link,
    rules: impl Iterator<Item = [Test; N]>,
) -> Result<usize, Refusal> {
    let mut failures = Vec::new();
    for tests in rules {
        match tests.into_iter().enumerate().find(|(_, test)| !test.holds) {
            Some(failure) => failures.push(failure),
            None => return Ok(failures.len()),
        }
    }
    let (furthest, test) = failures
        .iter()
        .max_by_key(|(step, _)| step)
        .expect("callers pass a rule");
    let closest = failures.iter().filter(|(step, _)| step == furthest);
    let accepted = alternatives(closest.map(|(_, test)| &test.expected));
    Err(Refusal::new(
        test.reason,
        link,
        format!("the policy does not accept this {}", test.field),
    )
    .values(accepted, &test.found))
}

impl MonitorRule {
    fn is_complete(&self) -> bool {
        let owner = self.id_key_digest.is_some()
            && self.family_id.is_some()
            && self.min_guest_svn.is_some();
        self.measurement.is_some() || owner
    }

    fn tests(&self, report: &Report) -> [Test; 5] {
        use Reason::*;
        [
            equal(
                MeasurementMismatch,
                "measurement",
                self.measurement,
                Hex(report.measurement),
            ),
            // The ID key is compared even if the rule names none. A host could otherwise sign the
            // genuine image with its own key, and later sign a monitor that reads the sealed data.
            same(
                IdKeyMismatch,
                "ID key",
                self.id_key_digest,
                report.id_key().map(Hex),
            ),
            same(
                AuthorKeyMismatch,
                "author key",
                self.author_key_digest,
                report.author_key().map(Hex),
            ),
            equal(
                FamilyIdMismatch,
                "family ID",
                self.family_id,
                FamilyId(report.family_id),
            ),
            at_least(
                GuestSvnTooOld,
                "guest SVN",
                self.min_guest_svn,
                report.guest_svn,
            ),
        ]
    }
}

impl EnclaveRule {
    fn is_complete(&self) -> bool {
        let signer =
            self.mrsigner.is_some() && self.isv_prod_id.is_some() && self.min_isv_svn.is_some();
        self.mrenclave.is_some() || signer
    }

    fn tests(&self, body: &ReportBody) -> [Test; 8] {
        use Reason::*;
        [
            equal(
                MrenclaveMismatch,
                "MRENCLAVE",
                self.mrenclave,
                Hex(body.mrenclave),
            ),
            equal(
                MrsignerMismatch,
                "MRSIGNER",
                self.mrsigner,
                Hex(body.mrsigner),
            ),
            equal(
                IsvProdIdMismatch,
                "ISVPRODID",
                self.isv_prod_id,
                body.isv_prod_id.get(),
            ),
            at_least(IsvSvnTooOld, "ISVSVN", self.min_isv_svn, body.isv_svn.get()),
            equal(
                KssMismatch,
                "ISVFAMILYID",
                self.isv_family_id,
                Hex(body.isv_family_id),
            ),
            equal(
                KssMismatch,
                "ISVEXTPRODID",
                self.isv_ext_prod_id,
                Hex(body.isv_ext_prod_id),
            ),
            equal(KssMismatch, "CONFIGID", self.config_id, Hex(body.config_id)),
            at_least(
                KssMismatch,
                "CONFIGSVN",
                self.min_config_svn,
                body.config_svn.get(),
            ),
        ]
    }
}

pub(crate) fn check_monitor(report: &Report, rules: &[MonitorRule]) -> Result<(), Refusal> {
    if rules.is_empty() || !rules.iter().all(MonitorRule::is_complete) {
        return Err(Refusal::new(Reason::NoExpectedMonitor, Link::Monitor, "the expected monitor is not fully named")
            .hint("Give a measurement (`nestedsgx measure` prints it), or an ID key with a family ID and a minimum guest SVN."));
    }
    any_rule(Link::Monitor, rules.iter().map(|rule| rule.tests(report))).map(drop).map_err(|refusal| match refusal.reason {
        Reason::IdKeyMismatch if report.id_key().is_some() => refusal.hint(
            "Whoever holds an image's ID key can read its sealed data. If it is yours, name it with --id-key or id_key_digest.",
        ),
        _ => refusal,
    })
}

pub(crate) fn check_enclave(body: &ReportBody, policy: &Policy) -> Result<(), Refusal> {
    let refuse = |reason, message: &str| Refusal::new(reason, Link::Enclave, message);
    if body.is_debug() && !policy.allow_debug_enclave {
        return Err(refuse(
            Reason::DebugEnclave,
            "this is a debug enclave, which its guest can read and change",
        )
        .values("attribute bit 1 clear", format!("{:#x}", body.flags.get())));
    }
    let rules = &policy.enclaves;
    if rules.is_empty() || !rules.iter().all(EnclaveRule::is_complete) {
        return Err(refuse(
            Reason::NoExpectedEnclave,
            "the expected enclave is not fully named",
        )
        .hint("Give MRENCLAVE, or MRSIGNER with a product ID and a minimum ISVSVN."));
    }
    any_rule(Link::Enclave, rules.iter().map(|rule| rule.tests(body))).map(drop)
}

/// `binding` is the report data that a certificate's key calls for. Report data that the policy
/// gives as well must hold too, so that a demand for freshness is never dropped.
pub(crate) fn check_report_data(
    body: &ReportBody,
    policy: &Policy,
    binding: Option<ReportData>,
) -> Result<(), Refusal> {
    let expect = |expected: Option<ReportData>, reason, message| match expected {
        Some(ReportData(expected)) if expected != body.report_data => {
            Err(Refusal::new(reason, Link::Enclave, message)
                .values(Hex(expected), Hex(body.report_data)))
        }
        _ => Ok(()),
    };
    if binding.or(policy.report_data).is_none() && !policy.any_report_data {
        let message = "no report data is expected";
        return Err(Refusal::new(Reason::NoExpectedReportData, Link::Enclave, message)
            .hint("Give the nonce or key digest that makes the quote fresh, or waive it with --any-report-data."));
    }
    expect(
        binding,
        Reason::KeyNotBound,
        "the enclave vouches for another key than the certificate's",
    )?;
    expect(
        policy.report_data,
        Reason::ReportDataMismatch,
        "the enclave reported other data",
    )
}

pub(crate) fn monitor_name(report: &Report, names: &[(Name, MonitorRule)]) -> Option<Name> {
    first_name(names, |rule| rule.tests(report))
}

pub(crate) fn enclave_name(body: &ReportBody, names: &[(Name, EnclaveRule)]) -> Option<Name> {
    first_name(names, |rule| rule.tests(body))
}

fn first_name<T, const N: usize>(
    names: &[(Name, T)],
    tests: impl Fn(&T) -> [Test; N],
) -> Option<Name> {
    let is_met = |rule| tests(rule).iter().all(|test| test.holds);
    let (name, _) = names.iter().find(|(_, rule)| is_met(rule))?;
    Some(name.clone())
}
