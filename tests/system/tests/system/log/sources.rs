//! What gets into the log, and what root or the host can do about that.

use serde_json::json;
use system_tests::{Guest, ORDER_FUNCTION};

use super::*;

#[track_caller]
fn place(records: &[Value], fields: Value) -> usize {
    let has_all = |record: &Value| {
        fields
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| record[key] == *value)
    };
    records
        .iter()
        .position(has_all)
        .unwrap_or_else(|| panic!("no {fields} in {records:#?}"))
}

#[test]
fn programs_calls_and_modules_are_stored_in_their_order() {
    let vm = Vm::shared();
    let script = r#"cd /tmp; touch victim; chown 7 victim; printf '#!/bin/sh\nrm victim\n' >script; chmod +x script
        setpriv --euid 8 --ruid 7 ./script 'two words' ''
        /bin/true "$(printf %9000s)"
        insmod "$BUILD/tests/brd.ko"; rmmod brd"#;
    let records = vm.records_of(|| _ = vm.succeed(script));
    let places = [
        json!({ "kind": "program", "name": "./script", "uid": 7, "euid": 8, "auid": null,
                "arguments": ["/bin/sh", "./script", "two words", ""], "missing_bytes": 0 }),
        json!({ "kind": "call", "name": "unlinkat", "comm": "rm", "bits": 64, "hints": { "1": "victim" } }),
        json!({ "kind": "program", "name": "/bin/true", "missing_bytes": 10 + 9001 - 8000 }),
        json!({ "kind": "module", "name": "brd", "comm": "insmod" }),
        json!({ "kind": "call", "name": "delete_module", "hints": { "0": "brd" } }),
    ]
    .map(|fields| place(&records, fields));
    assert!(places.is_sorted(), "{records:#?}");
    let (script, call) = (&records[places[0]], &records[places[1]]);
    assert_eq!(
        script["path"],
        fs::canonicalize("/bin/sh").unwrap().to_str().unwrap()
    );
    assert!(call["ppid"] == script["pid"] || call["pid"] == script["pid"]);
    assert!(
        of_kind(&records, "call").all(|call| call["name"] != "chmod" && call["name"] != "fchmodat")
    );
}

#[test]
fn the_other_interfaces_are_no_way_round_a_chosen_call() {
    let vm = Vm::shared();
    let records = vm.records_of(|| _ = vm.succeed(r#""$BUILD/tests/other-calls""#));
    place(
        &records,
        json!({ "kind": "call", "name": "unlinkat", "bits": 32 }),
    );
    place(
        &records,
        json!({ "kind": "call", "name": ((1 << 30) + 263).to_string() }),
    );
    place(
        &records,
        json!({ "kind": "call", "name": "unlinkat", "bits": 64, "hints": {} }),
    );
}

#[test]
fn lines_are_stored_whole_and_shown_harmlessly() {
    let vm = Vm::shared();
    let script = r#"exec >/dev/nestedsgx-log
        printf 'one\n\ntw'; printf 'o\n'
        printf '\033[2J\r\177\302\233\342\200\256 é "\\\n'; printf '\377\0\n'
        printf '%4096s\n%4097s\n' a b; printf 'no newline'"#;
    let records = vm.records_of(|| _ = vm.succeed(script));
    let (fits, spaces) = (format!("{:>4096}", "a"), " ".repeat(4096));
    let hostile = "\x1b[2J\r\x7f\u{9b}\u{202e} é \"\\";
    assert_eq!(
        lines(&records),
        [
            "one",
            "",
            "two",
            hostile,
            "\u{fffd}\0",
            &fits,
            &spaces,
            "b",
            "no newline"
        ]
    );
    let bodies = Vec::from_iter(of_kind(&records, "line").filter_map(|line| line["body"].as_str()));
    assert!(
        matches!(bodies[..], [body] if body.ends_with("ff00")),
        "{bodies:?}"
    );

    let [text, json] =
        [&["store"][..], &["store", "--json"]].map(|words| vm.show(words).expect_status(0).text());
    assert!(
        text.contains(r#"text="\u{1b}[2J\r\u{7f}\u{9b}\u{202e} é \"\\""#)
            && text.contains(r#"text="\xff\0""#)
    );
    for shown in [text, json] {
        assert!(!shown.contains(|it: char| it != '\n' && it.is_control() || it == '\u{202e}'));
    }
}

#[test]
fn what_audit_rules_select_is_stored() {
    let vm = Vm::shared();
    let script = r#"PATH=$BUILD/bench:$PATH
        auditctl -e 1 >/dev/null; auditctl -a always,exit -F arch=b64 -S chdir -k watched
        bash -c 'cd /usr'
        auditctl -m 'from a tool'; auditctl -D >/dev/null; auditctl -e 0 >/dev/null"#;
    let records = vm.records_of(|| _ = vm.succeed(script));
    for (name, words) in [
        ("CONFIG_CHANGE", "op=add_rule key=\"watched\""),
        ("SYSCALL", "syscall=80 success=yes"),
        ("PATH", "name=\"/usr\""),
        ("USER", "from a tool"),
        ("CONFIG_CHANGE", "audit_enabled=0"),
    ] {
        let is_it = |record: &Value| {
            record["name"] == name && record["text"].as_str().unwrap().contains(words)
        };
        assert!(
            of_kind(&records, "audit").any(is_it),
            "{name} in {records:#?}"
        );
    }
}

#[test]
fn root_can_neither_stop_nor_restart_the_log() {
    let vm = Vm::shared();
    let script = format!(
        r#"rmmod nestedsgx_log || echo 0 >/proc/sys/kernel/ftrace_enabled || nestedsgx log start --key {} --ahead none ||
            echo still on >/dev/nestedsgx-log
        nestedsgx log show | grep -c 'line .* text="still on"'
        setpriv --reuid 7 sh -c 'echo >/dev/nestedsgx-log' || setpriv --reuid 7 nestedsgx status --json"#,
        common("other.pub")
    );
    let output = vm.start(&script).finish().expect_status(0);
    for error in [
        "nestedsgx_log: Device or resource busy",
        // EBUSY on Linux 6.12, and EOPNOTSUPP on 7.3.
        "echo: write error",
        "has been started already",
    ] {
        assert!(output.errors().contains(error), "{output:?}");
    }
    assert!(
        output.text().starts_with("1\n{") && !output.text().contains("\"log\""),
        "{output:?}"
    );
    assert_eq!(vm.collect()["trusted"], true);
}

#[test]
fn events_that_the_host_injects_into_calls_lose_no_record() {
    const COUNT: usize = 400;
    let vm = Vm::shared();
    // An NMI can also meet a call by chance, so the SGX driver must get over that one too.
    let enclave = r#"ftxsgx-runner "$BUILD/samples/hello.sgxs" >/dev/null"#;
    for (switch, also) in [("forged-results", ""), ("diverted-calls", enclave)] {
        let script = format!(
            "{ORDER_FUNCTION}
            order +{switch}; trap 'order -{switch}' EXIT
            seq {COUNT} >/dev/nestedsgx-log; {also}"
        );
        let records = vm.records_of(|| _ = vm.succeed(&script));
        let expected = Vec::from_iter((1..=COUNT).map(|n| n.to_string()));
        assert_eq!(lines(&records), expected, "{switch}");
        let console = fs::read_to_string(vm.path("boot.log")).unwrap();
        assert!(console.contains(&format!("misbehaved: {switch}\n")));
    }
}

#[test]
fn no_log_starts_under_a_host_that_could_forge_the_monitors_count() {
    let mut guest = Guest::boot(&["--cpus=1", "--misbehave=vmware-name"]);
    let start = format!("nestedsgx log start --key {}", common("key.pub"));
    let errors = guest.run(&start).expect_status(2).errors();
    assert!(errors.contains("`dmesg | grep nestedsgx_log`"), "{errors}");
    let messages = guest.succeed("dmesg | grep nestedsgx_log");
    assert!(messages.contains("calls itself VMware"), "{messages}");
}

#[test]
fn a_full_log_keeps_its_records_and_counts_the_rest() {
    let vm = Vm::shared();
    let refused_before = vm.collect()["log"]["refused_records"].as_u64().unwrap();
    let script = r#"echo first >/dev/nestedsgx-log
        yes "$(printf %4000s)" 2>/tmp/error >/dev/nestedsgx-log || yes '' 2>/dev/null >/dev/nestedsgx-log || :
        grep -q 'No space left' /tmp/error; rm /tmp/error
        nestedsgx status --json; nestedsgx status --prometheus >metrics"#;
    let mut status = Value::Null;
    let records = vm.records_of(|| status = serde_json::from_str(&vm.succeed(script)).unwrap());
    let figure = |name: &str| status["log"][name].as_u64().unwrap();
    // The monitor keeps 512 bytes for itself, and an empty line takes 68.
    assert!(
        figure("bytes") == 4 << 20
            && (512..580).contains(&(figure("bytes") - figure("used_bytes"))),
        "{status:#}"
    );
    assert_eq!(lines(&records)[0], "first");
    assert!(of_kind(&records, "call").next().is_none());

    let all = json_lines(&vm.show(&["store", "--json"]).text());
    let shown: u64 = of_kind(&all, "refused")
        .map(|gap| gap["count"].as_u64().unwrap())
        .sum();
    assert!(figure("refused_records") >= refused_before + 6 && shown > figure("refused_records"));
    assert_eq!(
        vm.verify("store", "key.pub")["parts"][0]["refused_records"],
        shown
    );
    let metrics = fs::read_to_string(vm.path("metrics")).unwrap();
    assert!(metrics.contains(&format!(
        "\nnestedsgx_log_refused_records_total {}\n",
        figure("refused_records") + 1
    )));
}

#[test]
fn with_no_call_chosen_modules_are_still_stored_and_denied() {
    let mut guest = Guest::boot(&["--cpus=1"]);
    let script = format!(
        r#"nestedsgx log start --key {} --ahead none --when-full deny --size 2M >/dev/null
        insmod "$BUILD/tests/brd.ko"; rmmod brd
        nestedsgx log show --json
        yes "$(printf %4000s)" >/dev/nestedsgx-log || yes '' >/dev/nestedsgx-log || :"#,
        common("key.pub")
    );
    let records = json_lines(&guest.succeed(&script));
    place(&records, json!({ "kind": "start", "ahead": [] }));
    place(&records, json!({ "kind": "module", "name": "brd" }));
    assert_eq!(of_kind(&records, "call").count(), 0);

    let refused = guest.run(r#"insmod "$BUILD/tests/brd.ko""#);
    assert!(
        refused.errors().contains("No space left on device"),
        "{refused:?}"
    );
    guest.succeed("test ! -e /sys/module/brd");
}

#[test]
fn a_log_that_is_off_loads_nothing_and_bad_options_leave_it_off() {
    let mut guest = Guest::shared(1);
    let (public, private) = (common("key.pub"), common("key.pem"));
    for (words, error) in [
        ("export".into(), "`nestedsgx log start` starts it"),
        ("show".into(), "no folder is named"),
        (format!("start --key {private}"), "this is a private key"),
        ("start --key /dev/null".into(), "\"/dev/null\""),
        (format!("start --key {public} --size 3M"), "multiple of 2M"),
        (
            format!("start --key {public} --ahead write --when-full deny"),
            "that denies write",
        ),
        (
            format!("start --key {public} --ahead exec"),
            "\"exec\" is neither",
        ),
    ] {
        let errors = guest
            .run(&format!("nestedsgx log {words}"))
            .expect_status(2)
            .errors();
        assert!(errors.contains(error), "{words}: {errors}");
    }
    guest.succeed("test ! -e /sys/module/nestedsgx_log");
    assert!(guest.status()["log"].is_null());
}
