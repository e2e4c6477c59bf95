//! A collector that is lied to or killed, and a folder that is tampered with.

use std::thread;
use std::time::Duration;

use system_tests::{Signal, eventually};

use super::*;

fn store_files(vm: &Vm) -> [Vec<u8>; 2] {
    ["head.json", "records"].map(|name| fs::read(vm.path("store/000001").join(name)).unwrap())
}

#[test]
fn edited_reordered_shortened_and_stale_exports_are_refused() {
    let vm = Vm::shared();
    let before = store_files(&vm);
    let records = vm.records_of(|| {
        vm.succeed("seq 3 >/dev/nestedsgx-log");
        for (trick, reason) in [
            ("stale", "report_data_mismatch"),
            ("edit", "log_mismatch"),
            ("swap", "log_mismatch"),
            ("swap-and-renumber", "log_mismatch"),
            ("drop-first", "log_mismatch"),
            ("drop-last", "log_incomplete"),
        ] {
            assert_eq!(
                verdict(vm.collector("store", &[], trick).finish())["reason"],
                reason,
                "{trick}"
            );
            assert!(store_files(&vm) == before, "{trick}");
        }
        let endless = vm
            .collector("store", &[], "endless")
            .finish()
            .expect_status(2);
        assert!(
            endless.errors().contains("more than 65536 bytes"),
            "{endless:?}"
        );
    });
    assert_eq!(lines(&records), ["1", "2", "3"]);
}

#[test]
fn a_collector_that_is_killed_at_each_step_loses_and_repeats_nothing() {
    let vm = Vm::shared();
    let tricks = [
        "kill-in-records",
        "kill-after-records",
        "kill-before-release",
        "kill-after-release",
    ];
    let records = vm.records_of(|| {
        for trick in tricks {
            // More than the collector buffers, so that the records reach its file.
            vm.succeed(&format!(
                "{{ printf '%4000s\\n' $(seq 40); echo {trick}; }} >/dev/nestedsgx-log"
            ));
            assert_eq!(vm.collector("store", &[], trick).finish().status, None);
            assert_eq!(vm.verify("store", "key.pub")["trusted"], true, "{trick}");
        }
    });
    let expected = tricks
        .iter()
        .flat_map(|trick| (1..=40).map(|n| n.to_string()).chain([trick.to_string()]));
    assert!(lines(&records).iter().map(|line| line.trim()).eq(expected));
}

#[test]
fn two_vcpus_leave_no_gap_while_collectors_come_and_are_killed() {
    const COUNT: usize = 900;
    let vm = Vm::shared();
    // Together the lines are more than the log holds. A writer repeats what a full log has refused.
    let script = format!(
        r#"for cpu in 0 1; do
            taskset -c $cpu bash -c 'for n in $(seq {COUNT}); do
                until printf "%s %s%3500s\n" $0 $n >/dev/nestedsgx-log; do : >full; sleep 0.1; done 2>/dev/null
            done' $cpu &
        done; wait; touch written"#
    );
    let records = vm.records_of(|| {
        let mut writers = vm.start(&script);
        eventually("a full log", || vm.path("full").metadata().ok());
        let mut pauses = (0..).map(|round| Duration::from_millis(round * 37 % 200));
        eventually("the writers", || {
            let mut collector = vm.collector("store", &["--every=0.01"], "none");
            assert!(collector.line().starts_with(r#"{"trusted":true"#));
            let rival = vm.collector("store", &[], "none").finish().expect_status(2);
            assert!(
                rival.errors().contains("another collector is using"),
                "{rival:?}"
            );
            thread::sleep(pauses.next().unwrap());
            collector.signal(Signal::KILL);
            collector.finish();
            vm.path("written").metadata().ok()
        });
        writers.finish().expect_status(0);
    });
    for cpu in ["0 ", "1 "] {
        let own = lines(&records)
            .into_iter()
            .filter_map(|line| line.strip_prefix(cpu));
        assert!(
            own.map(|number| number.trim().parse::<usize>().unwrap())
                .eq(1..=COUNT)
        );
    }
    assert_eq!(vm.verify("store", "key.pem")["trusted"], true);
}

#[test]
fn a_collector_needs_the_logs_key_and_all_earlier_records() {
    let vm = Vm::shared();
    let other = vm
        .collector("other", &["--key", &common("other.pem")], "none")
        .finish();
    assert_eq!(verdict(other)["reason"], "log_key_mismatch");
    assert_eq!(
        verdict(vm.collector("other", &[], "none").finish())["reason"],
        "log_incomplete"
    );

    // This one is killed before it can release what `store` lacks.
    vm.collector("other", &["--allow-gap"], "kill-before-release")
        .finish();
    let (kept, other) = (vm.verify("store", "key.pub"), vm.verify("other", "key.pub"));
    assert_eq!(
        other["parts"][0]["first_record"],
        kept["parts"][0]["records"]
    );
    assert_eq!(kept["parts"][0]["first_record"], 0);
}

#[test]
fn a_folder_that_has_been_changed_is_refused() {
    let vm = Vm::shared();
    let (copy, part) = (vm.path("copy"), vm.path("copy/000001"));
    let [head, records] = store_files(&vm);
    let with_head = |key: &str, change: fn(&str) -> String| {
        let mut head: Value = serde_json::from_slice(&head).unwrap();
        head[key] = change(head[key].as_str().unwrap()).into();
        ("head.json", head.to_string().into_bytes())
    };
    let mut edited = records.clone();
    edited[30] ^= 1;
    for ((name, contents), reason) in [
        (("records", edited), "log_mismatch"),
        (
            ("records", records[..records.len() - 1].into()),
            "log_incomplete",
        ),
        (
            with_head("nonce", |_| "00".repeat(64)),
            "report_data_mismatch",
        ),
        (
            with_head("start", |start| format!("01{}", &start[2..])),
            "log_key_mismatch",
        ),
        (
            with_head("receipt", |_| "01".repeat(96)),
            "log_key_mismatch",
        ),
        (("head.json", head[..100].into()), "malformed"),
    ] {
        copy_folder(&vm.path("store"), &copy);
        fs::write(part.join(name), contents).unwrap();
        assert_eq!(vm.verify("copy", "key.pub")["reason"], reason, "{name}");
        if name == "records" {
            assert_eq!(vm.show(&["copy"]).expect_status(1).text(), "");
        }
    }
    assert_eq!(
        vm.verify("store", "other.pub")["reason"],
        "log_key_mismatch"
    );

    copy_folder(&vm.path("store"), &copy);
    fs::write(part.join("records"), &records[..100]).unwrap();
    assert_eq!(
        verdict(vm.collector("copy", &[], "none").finish())["reason"],
        "log_incomplete"
    );
    copy_folder(&vm.path("store/000001"), &part);
    for (number, reason) in [("000003", "log_incomplete"), ("000002", "log_key_mismatch")] {
        copy_folder(&part, &copy.join(number));
        assert_eq!(vm.verify("copy", "key.pub")["reason"], reason, "{number}");
    }
}

#[test]
fn a_command_that_fails_hangs_or_chatters_gets_a_clear_error() {
    let (vms, folder) = (Vms::default(), scratch());
    for (script, status, error) in [
        (
            r"printf 'no \033[2Jroute\n' >&2; exit 255",
            2,
            "the command says: no \\u{1b}[2Jroute\n",
        ),
        (
            "seq 500 >&2",
            2,
            ": 100\nnestedsgx: the command says more, which is not shown\n",
        ),
        ("exit 255", 2, "has ended (exit status: 255)"),
        (r"printf 'NestedSGX log export 1\r\n'", 2, "for ssh, add -T"),
        ("exec head -c 100000 /dev/zero", 2, "does not answer as"),
        ("exec sleep 1000", 124, "while reaching the guest"),
    ] {
        let timeout = if status == 124 {
            "--timeout=0.5"
        } else {
            "--timeout=300"
        };
        let words = [
            "log",
            "collect",
            "store",
            "--key",
            &common("key.pem"),
            timeout,
            "--",
            "sh",
            "-c",
            script,
        ];
        let errors = Process::start(&mut vms.command(&folder, &words))
            .finish()
            .expect_status(status)
            .errors();
        assert!(errors.contains(error), "{script}: {errors}");
    }
}
