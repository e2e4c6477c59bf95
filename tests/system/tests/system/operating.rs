//! What an operator sees and sets inside a guest that two unprivileged users share. The driver's
//! side of fair shares is in `tests/guest/driver-cases/shares.c`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use system_tests::{Guest, Process, build, run, scratch};

use crate::attestation::mrenclave;

/// Starts every script. The users get copies of the programs, since the build folder may be private.
/// Whatever a script starts in the groups `$A` and `$B` ends with it.
const PROLOGUE: &str = r#"
    [ -e /sys/fs/cgroup/cgroup.procs ] || mount -t cgroup2 cgroup2 /sys/fs/cgroup
    [ -d /tmp/public ] || install -D -t /tmp/public "$BUILD"/bin/{nestedsgx,nestedsgx-quote,ftxsgx-runner} \
        "$BUILD"/samples/{tcp-echo,local-attestation}.{sgxs,sig} "$BUILD"/tests/{slow-clients,stock-clients}
    cd /tmp/public; PATH=$PWD:$PATH
    A=/sys/fs/cgroup/a B='/sys/fs/cgroup/b "\x'
    mkdir "$A" "$B"
    leave() { echo 1 >"$1/cgroup.kill"; until rmdir "$1" 2>/dev/null; do sleep 0.1; done; }
    trap 'leave "$A"; leave "$B"' EXIT
    as() { (echo 0 >"$1/cgroup.procs"; exec setpriv --reuid "$2" --regid "$2" --clear-groups "${@:3}"); }
    alice() { as "$A" 1001 "$@"; }
    bob() { as "$B" 1002 "$@"; }
    # background USER COMMAND...: returns when the command has printed a line.
    background() { exec {out}< <("$@"); read -r -u "$out" _; }
    serve() { background "$1" ftxsgx-runner --signature "${3:-coresident}" tcp-echo.sgxs "127.0.0.1:$2"; }
"#;

fn succeed(guest: &mut Guest, script: &str) -> String {
    guest.succeed(&format!("{PROLOGUE}{script}"))
}

fn values(text: &str) -> Vec<Value> {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values.map(Result::unwrap).collect()
}

#[test]
fn ps_shows_users_their_own_enclaves_and_root_all() {
    let mut guest = Guest::shared(2);
    let output = succeed(
        &mut guest,
        r#"serve alice 7001 dummy; serve bob 7002
           nestedsgx ps --json; alice nestedsgx ps --json; nestedsgx inspect --json tcp-echo.sig
           test "$(as "$B" 0 unshare --cgroup setpriv --reuid 1001 nestedsgx ps --json)" = '[]'
           grep -lx ftxsgx-runner $(sed 's|.*|/proc/&/comm|' "$B/cgroup.procs") | cut -d/ -f3
           echo '"'$(bob nestedsgx ps | tail -n +2 | cut -d/ -f1)'"'"#,
    );
    let [all, alices, signature, pid, table] = values(&output).try_into().unwrap();
    let [alice, bob] = all.as_array().unwrap().clone().try_into().unwrap();
    assert_eq!(
        (alices.as_array().unwrap().len(), &alices[0]["id"]),
        (1, &alice["id"])
    );
    assert_eq!(alice["debug"], true);
    let expected = json!({
        "pid": pid, "command": "ftxsgx-runner", "uid": 1002, "cgroup": "/b \"\\x", "debug": false,
        "mrenclave": mrenclave("tcp-echo"), "mrsigner": signature["mrsigner"], "evicted_pages": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&bob[key], value, "{key}");
    }
    let count = |key: &str| bob[key].as_u64().unwrap();
    assert!(
        count("entries") > 0 && count("resident_pages") > 256,
        "{bob}"
    );
    assert!(count("epc_pages") > count("resident_pages"), "{bob}");
    let table = table.as_str().unwrap();
    assert!(
        table.starts_with(&format!("{} {pid} ftxsgx-runner ", bob["id"])),
        "{table}"
    );
    assert!(
        table.contains(&format!(" {} ", &mrenclave("tcp-echo")[..12])),
        "{table}"
    );
}

#[test]
fn limits_and_use_appear_in_metrics_that_promtool_accepts() {
    let mut guest = Guest::shared(2);
    let output = succeed(
        &mut guest,
        r#"serve bob 7002
           nestedsgx limit --cap 1M --pid "$(head -n1 "$B/cgroup.procs")"
           as "$A" 0 nestedsgx limit --reserve 4M
           nestedsgx limit --group /a --cap 8M
           nestedsgx limit --json; nestedsgx ps --json
           nestedsgx status --prometheus >"$OLDPWD/metrics""#,
    );
    let [limits, enclaves] = values(&output).try_into().unwrap();
    let a =
        json!({ "cgroup": "/a", "cap_bytes": 8 << 20, "reserve_bytes": 4 << 20, "used_bytes": 0 });
    assert_eq!(limits[0], a);
    let evicted = enclaves[0]["evicted_pages"].as_u64().unwrap();
    assert!(evicted > 0 && limits[1]["used_bytes"].as_u64().unwrap() <= 1 << 20);

    let metrics = fs::read_to_string(guest.folder().join("metrics")).unwrap();
    for sample in [
        "enclaves 1",
        "epc_bytes 134217728",
        "cgroup_reserve_bytes{cgroup=\"/a\"} 4194304",
        r#"cgroup_cap_bytes{cgroup="/b \"\\x"} 1048576"#,
        &format!(
            r#"user_evicted_bytes{{cgroup="/b \"\\x",uid="1002"}} {}"#,
            evicted * 4096
        ),
    ] {
        assert!(
            metrics.contains(&format!("\nnestedsgx_{sample}\n")),
            "{sample}: {metrics}"
        );
    }
    let check = |text: &str| {
        let mut promtool =
            Process::start(Command::new(build("tests/promtool")).args(["check", "metrics"]));
        promtool.send(text);
        promtool.finish()
    };
    check(&metrics).expect_status(0);
    assert_ne!(
        check(&metrics.replace("exits_total", "exits")).status,
        Some(0)
    );
    assert_eq!(guest.succeed("nestedsgx limit --json"), "[]\n");
}

#[test]
fn a_limit_that_cannot_be_set_says_why() {
    let mut guest = Guest::shared(2);
    for (command, words) in [
        ("alice nestedsgx limit --cap 4M", "only root may"),
        ("nestedsgx limit --cap 4M", "name one with --group"),
        ("nestedsgx limit --group none --cap 4M", "cannot open"),
        (
            "nestedsgx limit --group $A --cap 4K",
            "a cap must be at least 1M",
        ),
        ("nestedsgx limit --group a --reserve 97M", "which is 96M"),
        ("nestedsgx limit --group a --cap 32", "with its unit"),
    ] {
        let errors = succeed(&mut guest, &format!("! {command} 2>&1"));
        assert!(errors.contains(words), "{command}: {errors}");
    }
}

#[test]
fn tracepoints_show_entries_exits_and_evictions() {
    let output = succeed(
        &mut Guest::shared(2),
        r#"tracing=/sys/kernel/tracing
           [ -e $tracing/trace ] || mount -t tracefs tracefs $tracing
           nestedsgx limit --group a --cap 1M
           serve bob 7002; : >$tracing/trace
           echo 1 >$tracing/events/nestedsgx/enable; serve alice 7001; echo 0 >$tracing/events/nestedsgx/enable
           alice nestedsgx ps --json; echo; cat $tracing/trace"#,
    );
    let (enclaves, trace) = output.split_once("\n\n").unwrap();
    let enclave = &values(enclaves)[0][0];
    let events = |name: &str| {
        let start = format!(" nestedsgx_{name}: enclave={} ", enclave["id"]);
        Vec::from_iter(
            trace
                .lines()
                .filter_map(|line| Some(line.split_once(&start)?.1)),
        )
    };
    assert!(
        events("entry")
            .iter()
            .any(|event| event.ends_with("leaf=EENTER"))
    );
    assert!(
        events("exit")
            .iter()
            .any(|event| event.starts_with("exit=EEXIT"))
    );
    assert!(
        events("exit")
            .iter()
            .any(|event| event.starts_with("exit=exception vector=14"))
    );
    let pages = |event: &&str| {
        event["pages=".len()..]
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    let evicted: u64 = events("eviction")
        .iter()
        .map(|event| pages(event).unwrap())
        .sum();
    assert!(
        (1..=enclave["evictions"].as_u64().unwrap()).contains(&evicted),
        "{trace}"
    );
}

/// Bob's first client is older than all of Alice's, and as slow.
#[test]
fn one_users_slow_clients_hold_up_no_quote_of_another() {
    let output = succeed(
        &mut Guest::shared(2),
        r#"background as "$A" 0 sh -c 'exec nestedsgx-quote serve --port 7350 sh -c "echo; sleep 999" 2>/dev/null'
           nestedsgx-quote target-info /tmp/target
           ftxsgx-runner --signature coresident local-attestation.sgxs report hello "$(basenc --base16 -w0 /tmp/target)" \
               </dev/null | tr a-f A-F | basenc --base16 -d >/tmp/report
           chmod 644 /tmp/report; mkfifo -m 666 /tmp/go.$$
           client='exec 3<>/dev/tcp/127.0.0.1/7350; head -c 512 <&3 >/dev/null; echo
               for byte in $(seq 0 431); do
                   read -rt 5 <>$0 && break; dd if=/tmp/report bs=1 skip=$byte count=1 status=none >&3
               done
               tail -c +$((byte + 1)) /tmp/report >&3; wc -c <&3'
           background bob bash -c "$client" /tmp/go.$$; slow=$out
           background alice slow-clients 7350 300
           background alice slow-clients /var/run/aesmd/aesm.socket 300

           bob bash -c 'exec 3<>/dev/tcp/127.0.0.1/7350; head -c 512 <&3 >/dev/null; cat /tmp/report >&3; wc -c <&3'
           echo >/tmp/go.$$; head -n1 <&$slow
           bob stock-clients aesm /tmp/report | wc -c
           nestedsgx-quote get /tmp/report /tmp/quote; wc -c </tmp/quote"#,
    );
    let sizes = Vec::from_iter(output.lines());
    assert!(
        sizes.len() == 4 && sizes.iter().all(|size| *size == sizes[3]),
        "{output}"
    );
}

#[test]
fn a_kill_by_a_control_groups_limit_is_not_blamed_on_the_guests_memory() {
    let script = format!(
        r#"{PROLOGUE}
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control; echo 16M >$A/memory.max
        serve bob 7002
        alice dd if=/dev/zero of=/dev/null bs=32M count=1 || echo "status $?"
        bob nestedsgx ps | grep -c ftxsgx-runner"#
    );
    let folder = scratch();
    let mut command = run(&folder, &["--root"]);
    let output = Process::start(command.args(["bash", "-euc", &script])).finish();
    assert_eq!(output.text(), "status 137\n1\n", "{output:?}");
    let errors = output.expect_status(0).errors();
    assert!(errors.contains("nestedsgx: the memory limit of the control group /a killed process "));
    assert!(
        errors.ends_with(" (dd); raise its memory.max\n") && !errors.contains("--memory"),
        "{errors}"
    );
}
