//! A second boot, whose log denies when it is full, and whose Linux ends inside a logged call.

use nestedsgx_verifier::log::{Head, Records, Release};
use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};
use zerocopy::{FromBytes, IntoBytes};

use super::*;

#[test]
fn a_second_boot_denies_when_full_and_keeps_the_call_that_halts_it() {
    let vm = Vm::boot(&[]);
    let start = format!(
        "nestedsgx log start --key {} --when-full deny --ahead ioctl,unlinkat",
        common("key.pub")
    );
    let too_large = vm
        .start(&format!("{start} --size 1G"))
        .finish()
        .expect_status(2);
    assert!(
        too_large.errors().contains("cannot spare 1024M"),
        "{too_large:?}"
    );
    vm.succeed(&format!("{start} --size 2M"));

    no_release_of_another_boot_or_key_frees_anything(&vm);
    a_full_log_denies_until_it_is_collected(&vm);
    the_call_that_halts_linux_is_in_the_monitors_memory(&vm);
}

fn no_release_of_another_boot_or_key_frees_anything(vm: &Vm) {
    let first = Vm::shared();
    copy_folder(&first.path("store"), &vm.path("store"));
    let of_another_boot = fs::read_to_string(first.path("last-release")).unwrap();
    drop(first);

    let killed = vm.collector("store", &[], "kill-before-release").finish();
    assert!(
        killed.errors().contains("the log of a new boot"),
        "{killed:?}"
    );
    let genuine = fs::read_to_string(vm.path("last-release")).unwrap();
    let mut release =
        Release::read_from_bytes(&hex::decode(genuine["release".len()..].trim()).unwrap()).unwrap();
    let id = hex::decode(
        vm.verify("store", "key.pub")["parts"][1]["log"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let message = Release::message(id.try_into().unwrap(), release.mark);
    let signature: Signature = SigningKey::from_slice(&[7; 48]).unwrap().sign(&message);
    release.signature = signature.to_bytes().into();
    let with_another_key = format!("release {}\n", hex::encode(release.as_bytes()));

    for (request, is_genuine) in [
        (of_another_boot, false),
        (with_another_key, false),
        (genuine, true),
    ] {
        let mut export = vm.start("nestedsgx log export >/dev/null || :; nestedsgx status --json");
        export.send(request);
        let output = export.finish().expect_status(0);
        let status: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(status["log"]["released_records"] != 0, is_genuine);
        assert_eq!(
            !output
                .errors()
                .contains("signed with another key or for another boot"),
            is_genuine
        );
    }
}

fn a_full_log_denies_until_it_is_collected(vm: &Vm) {
    let script = r#"touch /dev/shm/kept
        yes "$(printf %4000s)" >/dev/nestedsgx-log || yes '' >/dev/nestedsgx-log || :
        rm /dev/shm/kept || insmod "$BUILD/tests/brd.ko" || ls /dev/shm/kept"#;
    let output = vm.start(script).finish().expect_status(0);
    assert_eq!(output.text(), "/dev/shm/kept\n");
    assert_eq!(
        output.errors().matches("No space left on device").count(),
        4,
        "{output:?}"
    );
    let output = vm.collector("store", &[], "none").finish();
    assert!(output.errors().contains("the log was full"), "{output:?}");
    assert_eq!(verdict(output)["part"], 2);
    let records = json_lines(&vm.show(&["store", "--json"]).text());
    let rules = of_kind(&records, "start").last().unwrap();
    let chosen = [
        "ioctl",
        "init_module",
        "unlinkat",
        "finit_module",
        "io_uring_setup",
    ];
    assert_eq!(rules["ahead"], serde_json::json!(chosen));
    assert_eq!(rules["when_full"], "deny");
    vm.succeed("rm /dev/shm/kept; test ! -e /sys/module/brd");
}

fn the_call_that_halts_linux_is_in_the_monitors_memory(vm: &Vm) {
    let blocks = vm.succeed(r"grep -P ' blocks\t\[nestedsgx_log\]' /proc/kallsyms | cut -d' ' -f1");
    vm.collect();
    let load = format!(
        r#"insmod "$BUILD/tests/log_halter.ko" blocks=0x{}"#,
        blocks.trim()
    );
    let errors = vm.start(&load).finish().expect_status(125).errors();

    let console = fs::read_to_string(vm.path("boot.log")).unwrap();
    let printed = |label: &str| {
        let parts = console
            .lines()
            .filter_map(|line| Some(line.split_once(label)?.1));
        String::from_iter(parts).replace([' ', '\r'], "")
    };
    let [head, bytes] =
        ["log head: ", "log records: "].map(|label| hex::decode(printed(label)).unwrap());
    let head = Head::read_from_bytes(&head).unwrap();
    let records =
        Vec::from_iter(Records::new(&bytes[..], head.released, head.end).map(Result::unwrap));
    let [.., call, module] = &records[..] else {
        panic!("{records:?}");
    };
    // The kind is at byte 8 of a body, and the number of a call at byte 48.
    let number = u32::read_from_prefix(&call.body[48..]).unwrap().0.into();
    assert!(call.body[8] == 2 && [libc::SYS_init_module, libc::SYS_finit_module].contains(&number));
    assert_eq!(
        (module.body[8], &module.body[48..]),
        (4, &b"log_halter"[..])
    );

    let violation = format!(
        "VMPL violation: VMPL2 may not write {}",
        printed("log ring: ")
    );
    assert!(
        console.contains(&violation) && !console.contains("log erased"),
        "{errors}\n{console}"
    );
}
