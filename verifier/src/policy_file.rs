//! Reads a policy file into [`Requirements`].

use serde::Deserialize;
use snp::tcb::Product;

use crate::{
    BootRule, ChipId, EnclaveRule, FamilyId, Hex, Link, Minimums, MonitorRule, Name,
    PlatformPolicy, Policy, Reason, Refusal, ReportData, Requirements, input,
};

/// Declares a table of the file that has the keys of a released structure, and one more. With
/// `#[serde(flatten)]`, an unknown key would go unnoticed and an error would lose its line number.
macro_rules! table {
    ($table:ident = $base:ident { $($key:ident: $type:ty,)* } + $more:ident: $more_type:ty) => {
        #[derive(Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        struct $table {
            $more: Option<$more_type>,
            $($key: $type,)*
        }

        impl Default for $table {
            fn default() -> Self {
                let $base { $($key,)* } = $base::default();
                Self { $more: None, $($key,)* }
            }
        }

        impl $table {
            fn split(self) -> ($base, Option<$more_type>) {
                ($base { $($key: self.$key,)* }, self.$more)
            }
        }
    };
}

table!(Platform = PlatformPolicy {
    allow_debug: bool,
    allow_migration_agent: bool,
    allow_smt: bool,
    allow_masked_chip_id: bool,
    require_alias_check: bool,
    require_crl: bool,
    max_report_version: u32,
    minimum: Minimums,
} + chips: Vec<ChipId>);

table!(Monitor = MonitorRule {
    measurement: Option<Hex<48>>,
    id_key_digest: Option<Hex<48>>,
    author_key_digest: Option<Hex<48>>,
    family_id: Option<FamilyId>,
    min_guest_svn: Option<u32>,
} + name: Name);

table!(Enclave = EnclaveRule {
    mrenclave: Option<Hex<32>>,
    mrsigner: Option<Hex<32>>,
    isv_prod_id: Option<u16>,
    min_isv_svn: Option<u16>,
    isv_family_id: Option<Hex<16>>,
    isv_ext_prod_id: Option<Hex<16>>,
    config_id: Option<Hex<64>>,
    min_config_svn: Option<u16>,
} + name: Name);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    report_data: Option<ReportData>,
    any_report_data: bool,
    allow_debug_enclave: bool,
    require_resident: bool,
    platform: Platform,
    monitor: Vec<Monitor>,
    enclave: Vec<Enclave>,
    boot: Vec<BootRule>,
}

fn invalid(message: impl ToString) -> Refusal {
    Refusal::new(Reason::InvalidPolicy, Link::Input, message)
}

/// Names the place of an error. The line is not repeated, as the file may be a wrong one of any kind.
fn locate(text: &str, error: &toml::de::Error) -> Refusal {
    let before = text.get(..error.span().map_or(0, |span| span.start));
    let lines = before.unwrap_or_default().split('\n');
    let (line, start) = (1..).zip(lines).last().unwrap_or((1, ""));
    let column = start.chars().count() + 1;
    invalid(format!(
        "line {line}, column {column} of the policy: {}",
        error.message()
    ))
}

/// Separates entries into all their rules, and the rules that have names.
fn rules<T: Clone>(entries: impl Iterator<Item = (T, Option<Name>)>) -> (Vec<T>, Vec<(Name, T)>) {
    let (mut all, mut named) = (Vec::new(), Vec::new());
    for (rule, name) in entries {
        named.extend(name.map(|name| (name, rule.clone())));
        all.push(rule);
    }
    (all, named)
}

impl Requirements {
    /// Parses the contents of a TOML policy file. An unknown key is an error.
    pub fn from_toml(file: &[u8]) -> Result<Self, Refusal> {
        input::check_size(file)?;
        let text = input::text(file).ok_or_else(|| invalid("the policy is not UTF-8 text"))?;
        let file: File = toml::from_str(&text).map_err(|error| locate(&text, &error))?;
        let (platform, chips) = file.platform.split();
        for product in [Product::Milan, Product::Genoa] {
            if (platform.minimum.of(product)).is_some_and(|minimum| minimum.fmc != 0) {
                let name = product.name();
                return Err(invalid(format!("{name} has no TCB component fmc")));
            }
        }
        if chips.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid("the list of chips is empty")
                .hint("To accept any chip, leave the key `chips` out."));
        }
        let (monitors, monitor_names) = rules(file.monitor.into_iter().map(Monitor::split));
        let (enclaves, enclave_names) = rules(file.enclave.into_iter().map(Enclave::split));
        Ok(Self {
            policy: Policy {
                report_data: file.report_data,
                any_report_data: file.any_report_data,
                allow_debug_enclave: file.allow_debug_enclave,
                platform,
                monitors,
                enclaves,
            },
            require_resident: file.require_resident,
            chips,
            monitor_names,
            enclave_names,
            boots: file.boot,
        })
    }
}

impl Policy {
    /// Like [`Requirements::from_toml`], but a file that asks for more than a `Policy` can hold is
    /// an error, so that no requirement goes unchecked.
    pub fn from_toml(file: &[u8]) -> Result<Self, Refusal> {
        let Requirements {
            policy,
            require_resident,
            chips,
            monitor_names: _,
            enclave_names: _,
            boots,
        } = Requirements::from_toml(file)?;
        let key = match (require_resident, chips, &boots[..]) {
            (false, None, []) => return Ok(policy),
            (true, ..) => "require_resident",
            (_, Some(_), _) => "chips",
            (.., [_, ..]) => "[[boot]]",
        };
        Err(invalid(format!("this program cannot check {key}"))
            .hint("It must read the policy with Requirements::from_toml."))
    }
}
