//! How the program comes to load our libraries in place of Intel's.

use std::ffi::OsString;
use std::path::Path;

use nestedsgx_link::LIBRARY_FOLDER;

use crate::installation::{ENTRY_LIBRARY, FORTANIX_LIBRARY};
use crate::search;

type Environment = Vec<(OsString, OsString)>;

/// The way into an enclave, for runtimes that use the vDSO.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
pub enum Entry {
    /// By ENCLU, which the driver catches
    Trap,
    /// By an ioctl, through a preloaded library
    Ioctl,
}

/// Puts our libraries before all others in the dynamic loader's variables.
pub fn use_libraries(environment: &mut Environment, command: &[OsString], entry: Entry) {
    prepend(environment, "LD_LIBRARY_PATH", LIBRARY_FOLDER);
    let preloads = [
        (FORTANIX_LIBRARY, may_start_fortanixs_runner(command)),
        (ENTRY_LIBRARY, entry == Entry::Ioctl),
    ];
    for (name, _) in preloads.into_iter().filter(|&(_, is_wanted)| is_wanted) {
        let library = format!("{LIBRARY_FOLDER}/{name}");
        prepend(environment, "LD_PRELOAD", &library);
    }
}

/// The runner is often behind a wrapper or in a script. Its library does nothing in other programs,
/// but is not for every command: some, such as those with AddressSanitizer, refuse any preloading.
fn may_start_fortanixs_runner(command: &[OsString]) -> bool {
    let words = || command.iter().map(|word| word.to_string_lossy());
    words().any(|word| word.contains("ftxsgx-runner"))
        || Path::new(&command[0]).ends_with("nestedsgx-quote")
            && words().any(|word| word == "--free-ports")
        || words().any(|word| word.ends_with(".sgxs")) && !search::is_binary(command[0].as_ref())
}

fn prepend(environment: &mut Environment, variable: &str, item: &str) {
    let mut list = OsString::from(item);
    // The loader would take an empty item for the working directory.
    let old = environment.extract_if(.., |(name, _)| name == variable);
    if let Some((_, rest)) = old.last().filter(|(_, rest)| !rest.is_empty()) {
        list.push(":");
        list.push(rest);
    }
    environment.push((variable.into(), list));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(before: &[(&str, &str)], entry: Entry) -> Vec<String> {
        let mut environment = before.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        use_libraries(&mut environment, &["app".into()], entry);
        let show = |(a, b): &(OsString, OsString)| format!("{}={}", a.display(), b.display());
        environment.iter().map(show).collect()
    }

    #[test]
    fn the_users_own_lists_come_after_ours() {
        let before = [("LD_PRELOAD", "a.so b.so"), ("LD_LIBRARY_PATH", "/a:/b")];
        let path = "LD_LIBRARY_PATH=/run/nestedsgx/lib:/a:/b";
        let preload = "LD_PRELOAD=/run/nestedsgx/lib/libnestedsgx_entry.so:a.so b.so";
        assert_eq!(after(&before, Entry::Trap), ["LD_PRELOAD=a.so b.so", path]);
        assert_eq!(after(&before, Entry::Ioctl), [path, preload]);
    }

    #[test]
    fn a_command_that_names_fortanixs_runner_or_an_enclave_for_it_gets_its_library() {
        let preload = |command: &[&str], entry| {
            let command = Vec::from_iter(command.iter().map(OsString::from));
            let mut environment = Vec::new();
            use_libraries(&mut environment, &command, entry);
            let found = environment.iter().find(|(name, _)| name == "LD_PRELOAD");
            found.map(|(_, list)| list.to_str().unwrap().to_owned())
        };
        let library = "/run/nestedsgx/lib/libnestedsgx_fortanix.so";
        for command in [
            &["/bin/ftxsgx-runner", "enclave"][..],
            &["nestedsgx-quote", "serve", "ftxsgx-runner", "enclave"],
            &[
                "/bin/nestedsgx-quote",
                "serve",
                "--free-ports",
                "./script",
                "enclave.sgxs",
            ],
            &["sh", "-c", "ftxsgx-runner enclave <input"],
            &["./own runner", "enclave.sgxs", "--", "argument"],
        ] {
            assert_eq!(preload(command, Entry::Trap).unwrap(), library);
            let both = format!("/run/nestedsgx/lib/libnestedsgx_entry.so:{library}");
            assert_eq!(preload(command, Entry::Ioctl), Some(both));
        }
        assert_eq!(preload(&["bash", "sgxs"], Entry::Trap), None);
        let own_loader = std::env::current_exe().unwrap();
        assert_eq!(
            preload(&[own_loader.to_str().unwrap(), "enclave.sgxs"], Entry::Trap),
            None
        );
    }

    #[test]
    fn an_empty_list_does_not_become_the_working_directory() {
        for before in [&[("LD_LIBRARY_PATH", "")][..], &[]] {
            let expected = ["LD_LIBRARY_PATH=/run/nestedsgx/lib"];
            assert_eq!(after(before, Entry::Trap), expected);
        }
    }
}
